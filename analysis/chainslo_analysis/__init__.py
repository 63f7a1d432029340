"""Arithmetic on runs, and the reports built on it. Private."""
