"""What people ask of alerting, through the API, the dashboard or the command line."""
