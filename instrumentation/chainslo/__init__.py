"""End-to-end reliability for AI agent chains."""
