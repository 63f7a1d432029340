"""One module per way of describing agent work in spans."""
