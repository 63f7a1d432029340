"""The parts of `ancestry`, which arranges other producers' spans into runs."""
