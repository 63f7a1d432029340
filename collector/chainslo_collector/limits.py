"""What one request may hold. Each limit is well above real use."""

from datetime import timedelta

MAX_BODY_BYTES = 32 * 2**20
MAX_DECOMPRESSED_BYTES = 64 * 2**20
MAX_ATTRIBUTE_CHARACTERS = 64 * 2**10
MAX_ATTRIBUTE_DEPTH = 16
MAX_NAME_CHARACTERS = 256
MAX_AGE = timedelta(days=400)
MAX_AHEAD = timedelta(days=1)
MAX_QUEUED_SPANS = 200_000
