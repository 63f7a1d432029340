"""Tells ADK's classes apart by name, since many need optional packages and some are private."""


def kinds_of(thing: object) -> list[str]:
    """The names of the ADK classes that `thing` is an instance of, most specific first."""
    return [kind.__name__ for kind in type(thing).__mro__ if is_adks(kind)]


def is_adks(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("google.adk.")
