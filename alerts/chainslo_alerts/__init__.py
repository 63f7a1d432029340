"""Objectives, the alert rule, incidents and receivers. Private."""
