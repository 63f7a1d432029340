"""Takes ended spans to the server: batches, OTLP, retries and the spool."""
