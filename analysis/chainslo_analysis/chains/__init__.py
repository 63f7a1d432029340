"""The reports that add many runs up, chain by chain."""
