"""What `chainslo.testing` and `chainslo drill` share: faults, and runs judged with no server."""
