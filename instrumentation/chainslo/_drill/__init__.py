"""`chainslo drill`. It must work where only the agent side is installed."""
