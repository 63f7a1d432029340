"""What `chainslo demo` runs: real agents with scripted models, and a synthetic past."""
