"""Email, and every other service that Apprise reaches. Apprise is slow to import, so it waits."""

import logging
import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import quote

from chainslo_alerts.receivers import http
from chainslo_alerts.receivers.base import Receiver, Undelivered, Unsupported, dedup_keys, within
from chainslo_alerts.receivers.messages import Alert, Digest, Message
from chainslo_analysis.text import wording

# Its warnings quote URLs, and the answers of servers that echo them. The filter drops this
# logger's own records, and those of the loggers below it stop here.
logging.getLogger("apprise").addFilter(lambda record: False)
logging.getLogger("apprise").propagate = False

_LONGEST_TITLE = 200
_ALERT_SECONDS = 30
# Apprise pauses for seconds between the parts of a long message.
_DIGEST_SECONDS = 600
# What the plugins of services that keep alerts open call an alert's key.
_KEY_NAMES = ("thirdparty", "external_id", "entity_id", "alias", "dedup")
# Options in a URL that say how a message is sent, and not to whom.
_MANNER = re.compile(r"(cto|rto|verify|format|overflow|emojis|image|pass|\+[^=]*)=")


@dataclass(frozen=True, repr=False)
class Apprise(Receiver):
    type = "apprise"

    url: str

    def send(self, message: Message, key: str, now: datetime) -> None:
        seconds = _ALERT_SECONDS if isinstance(message, Alert) else _DIGEST_SECONDS
        for service in _services(self.url):
            within(seconds, partial(_send, service, message, now))

    @property
    def address(self) -> str:
        place, _, query = super().address.partition("?")
        return " ".join(
            [place, *(one for one in query.split("&") if one and not _MANNER.match(one))]
        )

    def how_to_quiet(self, alert_id: str) -> str | None:
        return "Acknowledge it there." if any(map(_key_name, _services(self.url))) else None


def understands(url: str) -> bool:
    import apprise

    return apprise.Apprise.instantiate(url) is not None


def _services(url: str) -> list[Any]:
    import apprise

    # `within` keeps the time.
    asset = apprise.AppriseAsset(
        app_id="chainslo", app_desc="chainslo", async_mode=False, service_timeout=0
    )
    services = list(apprise.Apprise(url, asset=asset))
    if not services:
        raise Undelivered("Apprise does not know this URL.", refused=True)
    return services


def _key_name(service: Any) -> str | None:
    return next((name for name in _KEY_NAMES if name in service.template_args), None)


def _send(service: Any, message: Message, now: datetime) -> None:
    plugin, key_name = type(service).__name__.removeprefix("Notify"), _key_name(service)
    by_alias = plugin in ("Opsgenie", "Jira")
    if isinstance(message, Digest):
        if by_alias:
            raise Undelivered(f"{plugin} takes only alerts.", refused=True)
        return _notify(service, message, "info")
    resolved = message.status == "resolved"
    tone = "success" if resolved else "failure" if message.severity == "page" else "warning"
    if key_name is None:
        pages = plugin in ("Spike", "XMatters") or (
            plugin == "BetterStack" and service.mode != "logs"
        )
        if resolved and pages:
            raise Unsupported(f"Apprise cannot resolve an alert in {plugin}. Close it there.")
        return _notify(service, message, tone)
    # A key in the URL would make one alert of every incident, so it is only the start of ours.
    start = getattr(service, key_name)
    if resolved:
        service.action = "map"  # Left alone, several plugins trigger whatever the tone.
    for key in dedup_keys(message):
        setattr(service, key_name, f"{start}-{key}" if start else key)
        if resolved and by_alias:
            _close_by_alias(service, plugin, message, now)
        else:
            _notify(service, message, tone)
    return None


def _notify(service: Any, message: Message, tone: str) -> None:
    import apprise

    headline = _without_mentions(message.headline)
    # A service without titles would put this one before the text, which starts with it already.
    title = wording.shorten(headline, _LONGEST_TITLE) if service.title_maxlen else ""
    text = _without_mentions("\n".join((message.headline, "", *message.lines)).strip())
    links = "\n".join(f"{label}: {href}" for label, href in message.links.items())
    keeps_alerts = _key_name(service) is not None
    if keeps_alerts or service.overflow_mode == apprise.OverflowMode.UPSTREAM:
        # Each part of a split alert would ring, and ring again if a later part failed.
        split = isinstance(message, Digest) and not keeps_alerts
        service.overflow_mode = apprise.OverflowMode("split" if split else "truncate")
        # Apprise cuts the end, where the links are. It keeps a margin beside the title.
        room = service.body_maxlen - len(title) - len(links) - 20
        if not split and room > len(headline):
            text = wording.shorten(text, room)
    sent = apprise.Apprise(service, asset=service.asset).notify(
        title=title,
        body=f"{text}\n\n{links}",
        notify_type=apprise.NotifyType(tone),
        # Declared as text, it is escaped for services that take HTML.
        body_format=apprise.NotifyFormat.TEXT,
    )
    if not sent:
        # A needless resolve is not noticed where alerts are kept, and a missing one is.
        raise Undelivered(
            "Apprise could not deliver. Run `apprise -vv -b test URL` for why.",
            maybe_arrived=keeps_alerts,
        )


def _close_by_alias(service: Any, plugin: str, alert: Alert, now: datetime) -> None:
    """Apprise closes only what the same object opened, and otherwise reports success."""
    regions = getattr(import_module(service.__module__), f"{plugin.upper()}_API_LOOKUP")
    alias = quote(service.alias, safe="")
    http.post(
        f"{regions[service.region_name]}/{alias}/close?identifierType=alias",
        http.encode({"source": "chainslo", "note": alert.resolution}),
        now,
        {"Authorization": f"GenieKey {service.apikey}"},
    )


def _without_mentions(text: str) -> str:
    """Put a zero-width space in @everyone and <!channel>, which chat services would act on."""
    return re.sub(r"(?<!\w)@|<(?=[!#])", "\\g<0>\u200b", text)
