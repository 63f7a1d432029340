"""What reports raise."""


class BadQuestion(ValueError):
    """A filter, date or cursor makes no sense. The message says why, and is fit to show."""
