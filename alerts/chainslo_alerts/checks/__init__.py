"""One module per family of alerts. Each check looks at all chains, and yields findings."""
