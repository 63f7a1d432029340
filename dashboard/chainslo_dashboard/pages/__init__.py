"""One module per page, each with a `page(visit)`."""
