"""Turns spans into runs, one changed trace at a time."""
