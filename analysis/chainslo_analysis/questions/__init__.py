"""Reads which runs a person is asking about: filters and time ranges."""
