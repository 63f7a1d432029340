"""Config, command line, HTTP API and jobs. Private."""
