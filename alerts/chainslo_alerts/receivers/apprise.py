"""Email, and every other service that Apprise reaches."""


def understands(url: str) -> bool:
    import apprise

    return apprise.Apprise.instantiate(url) is not None
