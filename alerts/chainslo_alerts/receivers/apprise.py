"""Email, and every other service that Apprise reaches. Apprise is slow to import, so it waits."""

import logging
import re
from dataclasses import dataclass
from datetime import datetime

from chainslo_alerts import wording
from chainslo_alerts.messages import Alert, Message
from chainslo_alerts.receivers.base import Receiver, Undelivered

# Its warnings quote URLs, and the answers of servers that echo them.
logging.getLogger("apprise").addFilter(lambda record: False)

_LONGEST_TITLE = 200


@dataclass(frozen=True, repr=False)
class Apprise(Receiver):
    type = "apprise"

    url: str

    def send(self, message: Message, key: str, now: datetime) -> None:
        import apprise

        tone = apprise.NotifyType.INFO
        if isinstance(message, Alert) and message.status == "resolved":
            tone = apprise.NotifyType.SUCCESS
        elif isinstance(message, Alert):
            paged = message.severity == "page"
            tone = apprise.NotifyType.FAILURE if paged else apprise.NotifyType.WARNING
        text = _without_mentions("\n".join((message.headline, "", *message.lines)).strip())
        links = "\n".join(f"{label}: {href}" for label, href in message.links.items())
        asset = apprise.AppriseAsset(app_id="chainslo", app_desc="chainslo", async_mode=False)
        sent = apprise.Apprise(self.url, asset=asset).notify(
            title=wording.shorten(_without_mentions(message.headline), _LONGEST_TITLE),
            body=f"{text}\n\n{links}",
            notify_type=tone,
            # Declared as text, it is escaped for services that take HTML.
            body_format=apprise.NotifyFormat.TEXT,
        )
        if not sent:
            raise Undelivered("Apprise could not deliver. Run `apprise -vv -b test URL` for why.")


def understands(url: str) -> bool:
    import apprise

    return apprise.Apprise.instantiate(url) is not None


def _without_mentions(text: str) -> str:
    """Put a zero-width space in @everyone and <!channel>, which chat services would act on."""
    return re.sub(r"(?<!\w)@|<(?=[!#])", "\\g<0>\u200b", text)
