"""What is raised when the asker is at fault."""


class BadQuestion(ValueError):
    """A request makes no sense. The message says why, and is fit to show."""


class NotFound(BadQuestion):
    """No alert or silence has the id that was given."""


class NotAllowed(BadQuestion):
    """The caller may not do this to these chains."""
