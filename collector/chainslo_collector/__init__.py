"""OTLP in, span rows out. Private."""
