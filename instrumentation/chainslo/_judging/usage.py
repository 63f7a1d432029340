"""What one model call is billed for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from chainslo._judging.vocabulary import Attribute

Extras = Mapping[str, str | float]
"""Whatever bears on a price beside the six usual counts: a count for any of `UNITS`, and a text
for any of `TERMS`. A model span's `facts` hold them, as in `{"extras": {"web_searches": 3}}`."""

HOST: Final = "host"
"""Where the request went. Another seller's host has prices of its own."""

TERMS: Final = ("service_tier", "speed", "processing", "search_type", HOST)


class Unit(NamedTuple):
    listed_as: str
    """The name of its price in genai-prices, which is for `per` of them."""
    per: float
    part_of: tuple[str, ...] = ()
    tool: str = ""
    """A hosted tool's fee comes on top of the tokens. This is its name in `tool_prices`."""


def _tokens(name: str, *part_of: str) -> tuple[str, Unit]:
    return f"{name}_tokens", Unit(f"{name}_mtok", 1e6, tuple(f"{n}_tokens" for n in part_of))


_MEDIA = ("audio", "image", "video")
UNITS: Final = dict(
    [
        *(_tokens(f"cache_{m}_read", f"input_{m}", "cache_read", "input") for m in _MEDIA),
        *(_tokens(f"input_{medium}", "input") for medium in _MEDIA),
        *(_tokens(f"output_{kind}", "output") for kind in (*_MEDIA, "citation")),
    ],
    input_audio_seconds=Unit("input_audio_hours", 3600, ("audio_seconds",)),
    output_audio_seconds=Unit("output_audio_hours", 3600, ("audio_seconds",)),
    audio_seconds=Unit("audio_hours", 3600),
    input_annotated_document_pages=Unit(
        "input_annotated_document_kpages", 1000, ("input_document_pages",)
    ),
    input_document_pages=Unit("input_document_kpages", 1000),
    input_characters=Unit("input_mchars", 1e6),
    input_text_messages=Unit("input_text_messages_kcount", 1000),
    rerank_searches=Unit("rerank_searches_kcount", 1000),
    web_searches=Unit("web_searches_kcount", 1000, tool="web_search"),
    social_searches=Unit("social_searches_kcount", 1000, tool="x_search"),
    storage_searches=Unit("storage_searches_kcount", 1000, tool="file_search"),
    code_executions=Unit("code_executions_kcount", 1000, tool="code_interpreter"),
    image_generations=Unit("image_generations_kcount", 1000, tool="image_generation"),
)
"""A part comes before its whole."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes both cache counts, and output includes reasoning. None means not reported."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    reasoning_tokens: int | None = None
    extras: Extras = field(default_factory=dict)

    @property
    def total(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def is_known(self) -> bool:
        """No real call is empty, and clients fill in zeros for no report."""
        return self.total > 0 or not self.extras.keys().isdisjoint(UNITS.keys())

    def attributes(self) -> dict[str, str | float]:
        counts = {
            Attribute.INPUT_TOKENS: self.input_tokens,
            Attribute.OUTPUT_TOKENS: self.output_tokens,
            Attribute.CACHE_READ_TOKENS: self.cache_read_tokens,
            Attribute.CACHE_WRITE_TOKENS: self.cache_write_tokens,
            Attribute.CACHE_WRITE_1H_TOKENS: self.cache_write_1h_tokens,
            Attribute.REASONING_TOKENS: self.reasoning_tokens,
        }
        known = {name: int(count) for name, count in counts.items() if count is not None}
        return known | {Attribute.EXTRA_PREFIX + name: each for name, each in self.extras.items()}
