"""What a run means: pure functions and tables, shared by the agent side and the server."""
