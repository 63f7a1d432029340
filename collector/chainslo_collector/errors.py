"""Why a request or a span is not taken."""


class Undecodable(Exception):
    """The request is not OTLP. Sending it again would not help."""


class TooLarge(Exception):
    """The request is past a size limit."""


class UnsupportedFormat(Exception):
    """The request's content type or encoding is not one that OTLP allows."""


class Overloaded(Exception):
    """Too much is already waiting to be written. The sender should try again."""


class BadSpan(Exception):
    """One span is refused. The rest of its request is kept."""
