"""The `chainslo` command. Each module imports what is slow to load only when it runs."""
