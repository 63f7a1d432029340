"""Gets each stored message to the receivers that are owed it."""
