"""Single values, in the spellings that people use. Each error message ends with the fix."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, WithJsonSchema

from chainslo_analysis.text.near_names import closest

_NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    )
    for spelling in spellings.split()
}
# Keeps every date that is worked out from a duration within what ClickHouse can store.
_LONGEST = timedelta(days=36_500)


def parse_duration(given: Any) -> timedelta:
    if isinstance(given, timedelta):
        return given
    text = str(given).strip().lower()
    if re.fullmatch(_NUMBER, text):
        # A long number may be a secret in the wrong place.
        n = text if len(text) <= 5 else "30"
        raise ValueError(f"has no unit. Write {n}s, {n}m, {n}h or {n}d.")
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError("is not a duration. Write a number and a unit, as in 90s, 1h30m or 7d.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not 0.001 <= seconds <= _LONGEST.total_seconds():
        raise ValueError("is out of range. Write a duration from 1ms to 36500d.")
    return timedelta(seconds=seconds)


def _not_months(given: Any) -> Any:
    found = re.fullmatch(rf"({_NUMBER})\s*M", str(given).strip())
    if found and float(found[1]) <= 24:
        count = float(found[1])
        raise ValueError(
            f"is ambiguous: M may be months or minutes. Write {count * 30:g}d or {count:g}min."
        )
    return given


def _share(given: Any) -> float:
    found = re.fullmatch(rf"({_NUMBER}|\d+,\d+)\s*(%?)", str(given).strip())
    if not found:
        raise ValueError("is not a share of runs. Write 95% or 0.95.")
    number = Decimal(found[1].replace(",", "."))
    share = number / 100 if found[2] else number
    if not found[2] and 1 < number < 100:
        raise ValueError(f"has no percent sign. Write {number}% or {number / 100}.")
    if found[2] and 0 < number < 1:
        raise ValueError(
            f"is less than one run in 100. Write {float(number * 100):g}% or {number}."
        )
    if share == 1:
        raise ValueError(
            "leaves no error budget. Write 99.9%, or set page_after_failures: 1 to hear of "
            "every bad run."
        )
    if not 0 < float(share) < 1:
        raise ValueError("is out of range. Write a share between 0% and 100%, such as 95%.")
    return float(share)


def _dollars(given: Any) -> float:
    try:
        amount = float(str(given).strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise ValueError("is not an amount of dollars. Write 0.50 or 1200, with no commas.")
    return amount


def _above_zero(amount: float) -> float:
    if amount == 0:
        raise ValueError("is always exceeded. Write an amount above zero.")
    return amount


def _web_address(given: str) -> str:
    address = given.strip()
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not address.isprintable() or " " in address:
        raise ValueError("is not a web address. Write http:// or https://, a host and no spaces.")
    return address


def _link_pattern(given: str) -> str:
    if "{id}" not in given:
        raise ValueError("has no {id}. Write that where the tool's own id goes.")
    return given


def _secret(given: SecretStr) -> SecretStr:
    # Secrets that come from files often end in a newline.
    text = given.get_secret_value().strip()
    if not text:
        raise ValueError("is empty. Give it a value, or remove the key.")
    return SecretStr(text)


def _zone(given: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}
    if zone := zones.get(given.strip().lower()):
        return zone
    example = closest(given, zones.values()) or "Europe/Paris"
    raise ValueError(f"is not a time zone. Write an IANA name, such as {example}.")


def listed(given: Any) -> Any:
    """Take one value where a list is expected."""
    return given if isinstance(given, list | tuple) else [given]


def lowered(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


def _one_name(given: str) -> str:
    if not given.strip():
        raise ValueError("is empty. Write a name, or remove it.")
    return given


def _names(given: Any) -> Any:
    if isinstance(given, str) and "," in given:
        raise ValueError("looks like several names. Put them in brackets, as in [one, two].")
    return listed(given)


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "examples": ["90s", "1h30m", "7d"]}),
]
LongDuration = Annotated[Duration, BeforeValidator(_not_months)]
"""One that is usually days or more, where `3M` is probably meant as months."""

Share = Annotated[
    float,
    BeforeValidator(_share),
    WithJsonSchema({"type": ["string", "number"], "examples": ["95%", 0.95]}),
]
Dollars = Annotated[
    float, BeforeValidator(_dollars), WithJsonSchema({"type": ["number", "string"], "minimum": 0})
]
DollarLimit = Annotated[Dollars, AfterValidator(_above_zero)]
Count = Annotated[int, Field(ge=1, le=2**32 - 1)]
Name = Annotated[str, AfterValidator(_one_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_names, json_schema_input_type=str | list[str])]
TimeZone = Annotated[str, AfterValidator(_zone)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
LinkPattern = Annotated[WebAddress, AfterValidator(_link_pattern)]
Secret = Annotated[SecretStr, AfterValidator(_secret)]
SecretAddress = Annotated[
    Secret, AfterValidator(lambda given: SecretStr(_web_address(given.get_secret_value())))
]
Secrets = Annotated[
    tuple[Secret, ...], BeforeValidator(listed, json_schema_input_type=str | list[str])
]
