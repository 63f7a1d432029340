"""What senders may send. Each limit is well above real use."""

from datetime import timedelta

MIB = 2**20

# One request
MAX_BODY_BYTES = 64 * MIB
MAX_DECOMPRESSED_BYTES = 64 * MIB
MAX_STORED_BYTES = 96 * MIB
MAX_SPANS_PER_REQUEST = 100_000
MAX_VALUES_PER_REQUEST = 2_000_000
"""Protobuf messages, or JSON keys and values. Two bytes of either can take a hundred to hold."""

MAX_SENDING_SECONDS = 30
MAX_DECODING_SECONDS = 60
MAX_STORING_SECONDS = 20
MAX_BACKFILL_SECONDS = 300

# One span
MAX_ATTRIBUTE_CHARACTERS = 64 * 2**10
MAX_ATTRIBUTE_DEPTH = 16
MAX_AGE = timedelta(days=400)
MAX_AHEAD = timedelta(days=1)

# All that one collector takes
MAX_QUEUED_SPANS = 200_000
MAX_BYTES_IN_FLIGHT = 192 * MIB
MAX_SPANS_PER_RUN = 50_000
MAX_CHAINS_PER_SERVICE = 1_000
MAX_CHAINS = 10_000

LIGHT_BYTES = 2 * MIB
LIGHT_VALUES = 200_000
"""A request within both is light. Heavy ones wait for each other, and never hold up a light one."""

TINY_BYTES = 8 * 2**10
"""Decoding this much costs less than handing it to another thread."""

BYTES_KEPT_FOR_LIGHT = 64 * MIB
