"""One module per service that alerts can go to."""
