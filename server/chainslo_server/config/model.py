"""The whole config."""

from datetime import timedelta
from typing import Annotated, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from chainslo._judging.model_names import Catalogue
from chainslo._judging.prices import PriceOverride
from chainslo._judging.rules import Rules
from chainslo._prices import PriceList
from chainslo_server.config.auth_and_retention import Auth, Retention, Team
from chainslo_server.config.chains import Chain, MaxSpend
from chainslo_server.config.prices import DatedPrices
from chainslo_server.config.receivers import DigestSettings, ReceiverSettings
from chainslo_server.config.section import Section
from chainslo_server.config.values import (
    Dollars,
    Duration,
    LinkPattern,
    SecretAddress,
    TimeZone,
    WebAddress,
)


def _interval(interval: timedelta) -> timedelta:
    # Any slower, and an outage could pass through the shortest alert window unseen.
    if not timedelta(milliseconds=100) <= interval <= timedelta(minutes=10):
        raise ValueError("is out of range. Write an interval from 100ms to 10m, such as 30s.")
    return interval


def _origin(url: str) -> str:
    if urlsplit(url).path.strip("/"):
        raise ValueError("has a path. The dashboard needs a host name or a port of its own.")
    return url.rstrip("/")


class Config(Section):
    """chainslo.yaml. Every key is optional."""

    public_url: Annotated[WebAddress, AfterValidator(_origin)] | None = None
    """Where people reach the dashboard, for links in alerts."""

    timezone: TimeZone = "UTC"
    """Days, and weeks from Monday, start in this zone."""

    evaluate_every: Annotated[Duration, AfterValidator(_interval)] = timedelta(seconds=30)
    """How often alerts are evaluated."""

    heartbeat_url: SecretAddress | None = None
    """A dead man's switch, fetched while alerts are being evaluated."""

    store_content: bool = False
    """Keep the prompts and results that other producers put in their spans."""

    retention: Retention = Retention()
    auth: Auth = Auth()
    teams: dict[str, Team] = Field(default_factory=dict)

    max_spend: MaxSpend = MaxSpend()
    """For all chains together."""

    defaults: Chain = Chain()
    """Applies to every chain, key by key, unless the chain sets that key."""

    chains: dict[str, Chain] = Field(default_factory=dict)
    receivers: dict[str, ReceiverSettings] = Field(default_factory=dict)
    digest: DigestSettings | None = None

    prices: dict[str, DatedPrices] = Field(default_factory=dict)
    """By model: one price, or a list of dated ones."""

    tool_prices: dict[str, Dollars] = Field(default_factory=dict)
    """By tool: dollars a call."""

    links: dict[Literal["trace", "langgraph", "langfuse", "langsmith"], LinkPattern] = Field(
        default_factory=dict
    )
    """By tool: the address of one of its traces, with `{id}` in it."""

    refresh_prices: bool | WebAddress = False
    """Fetch genai-prices' newest catalogue every six hours, or a copy of it at this address."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def guards_ingest(self) -> bool:
        return bool(self.auth.ingest_token) or any(
            each.ingest_token for each in self.teams.values()
        )

    def chain(self, name: str) -> Chain:
        """Return the keys in force for a chain, whether or not the file names it."""
        own = self.chains.get(name)
        return self.defaults if own is None else own.over(self.defaults)

    def rules(self) -> Rules:
        named = {name: self.chain(name).rules() for name in self.chains}
        return Rules(
            self.defaults.rules(), named, {k: team.chains for k, team in self.teams.items()}
        )

    def price_list(self, fetched: Catalogue | None = None) -> PriceList:
        overrides = (
            PriceOverride(model, **price.model_dump())
            for model, prices in self.prices.items()
            for price in prices
        )
        return PriceList(overrides, self.tool_prices, fetched)
