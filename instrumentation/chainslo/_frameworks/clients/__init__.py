"""The providers' own clients. `exchange` follows any of their calls, and each has a reader."""
