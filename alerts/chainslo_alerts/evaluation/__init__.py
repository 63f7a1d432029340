"""Runs the checks on a timer, and turns their findings into stored incidents."""
