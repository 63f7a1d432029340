"""The tokens of one model call."""

from dataclasses import dataclass

from chainslo._judging.vocabulary import Attribute


@dataclass(frozen=True, slots=True)
class Usage:
    """Input includes both cache counts, and output includes reasoning. None means not reported."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    reasoning_tokens: int | None = None

    @property
    def total(self) -> int:
        """Zero means unknown: no real call is empty, and clients fill in zeros for no report."""
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def attributes(self) -> dict[str, int]:
        counts = {
            Attribute.INPUT_TOKENS: self.input_tokens,
            Attribute.OUTPUT_TOKENS: self.output_tokens,
            Attribute.CACHE_READ_TOKENS: self.cache_read_tokens,
            Attribute.CACHE_WRITE_TOKENS: self.cache_write_tokens,
            Attribute.CACHE_WRITE_1H_TOKENS: self.cache_write_1h_tokens,
            Attribute.REASONING_TOKENS: self.reasoning_tokens,
        }
        return {name: int(count) for name, count in counts.items() if count is not None}
