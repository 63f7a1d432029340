"""Where alerts and the weekly digest go."""

import re
from datetime import time
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    WithJsonSchema,
)

from chainslo_alerts.receivers.secrets import signing_key
from chainslo_server.config.section import Section
from chainslo_server.config.values import Names, Secret, SecretAddress, listed, lowered

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_Severity = Literal["page", "ticket"]


def _routing_key(given: SecretStr) -> SecretStr:
    if len(given.get_secret_value()) != 32:
        raise ValueError(
            "is not 32 characters long. Copy the Integration Key of an Events API v2 integration."
        )
    return given


def _header_value(given: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]+", given.get_secret_value()):
        raise ValueError("cannot go in a header. Use printable ASCII on one line.")
    return given


def _apprise_url(given: SecretStr) -> SecretStr:
    # Only now, since `chainslo.testing` reads a config where no sender is installed.
    from chainslo_alerts.receivers.apprise import understands

    if not understands(given.get_secret_value()):
        raise ValueError(
            "is not a URL that Apprise knows. Write one such as mailtos://user:password@example.com."
        )
    return given


def _signing_secret(given: SecretStr) -> SecretStr:
    try:
        signing_key(given.get_secret_value())
    except ValueError:
        raise ValueError("is not base64 after whsec_. Copy it again.") from None
    return given


def _time_of_day(given: Any) -> Any:
    if isinstance(given, time):
        return given
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(given).strip())
    if not found:
        raise ValueError("is not a time of day. Write it on the 24-hour clock, as in 09:00.")
    return time(int(found[1]), int(found[2]))


def _lower_type(given: Any) -> Any:
    if isinstance(given, dict) and "type" in given:
        return {**given, "type": lowered(given["type"])}
    return given


Headers = dict[
    Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")],
    Annotated[Secret, AfterValidator(_header_value)],
]


class _AnyReceiver(Section):
    severities: Annotated[
        tuple[Annotated[_Severity, BeforeValidator(lowered)], ...],
        BeforeValidator(listed, json_schema_input_type=_Severity | list[_Severity]),
    ] = ("page", "ticket")
    """The severities that it takes. An empty list leaves it only the digest."""


class PagerDutySettings(_AnyReceiver):
    """PagerDuty's Events API v2."""

    type: Literal["pagerduty"]
    routing_key: Annotated[Secret, AfterValidator(_routing_key)]
    url: SecretAddress = SecretStr("https://events.pagerduty.com/v2/enqueue")


class SlackSettings(_AnyReceiver):
    """A Slack incoming webhook."""

    type: Literal["slack"]
    url: SecretAddress


class AlertmanagerSettings(_AnyReceiver):
    """Prometheus Alertmanager's API v2."""

    type: Literal["alertmanager"]

    url: SecretAddress
    """Its base address, as in http://alertmanager:9093."""

    headers: Headers = Field(default_factory=dict)


class WebhookSettings(_AnyReceiver):
    """Posts each alert as JSON."""

    type: Literal["webhook"]
    url: SecretAddress

    secret: Annotated[Secret, AfterValidator(_signing_secret)] | None = None
    """Signs each request."""

    headers: Headers = Field(default_factory=dict)


class AppriseSettings(_AnyReceiver):
    """Email, and every other service that Apprise reaches."""

    type: Literal["apprise"]
    url: Annotated[Secret, AfterValidator(_apprise_url)]


ReceiverSettings = Annotated[
    PagerDutySettings | SlackSettings | AlertmanagerSettings | WebhookSettings | AppriseSettings,
    Field(discriminator="type"),
    BeforeValidator(_lower_type),
]


class DigestSettings(Section):
    """A summary of the week before, sent once a week."""

    notify: Annotated[Names, Field(min_length=1)]
    """Slack, webhook or Apprise receivers."""

    day: Annotated[Weekday, BeforeValidator(lowered)] = "monday"

    at: Annotated[
        time,
        BeforeValidator(_time_of_day),
        WithJsonSchema({"type": "string", "examples": ["09:00"]}),
    ] = time(9)
    """In `timezone`."""

    environment: str | None = None
    """Count only runs from this environment."""
