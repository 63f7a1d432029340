"""Options: arguments of `instrument()` first, then the environment, then defaults."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from chainslo._budget import Budget
from chainslo._guard import warn_once
from chainslo._judging.vocabulary import ResourceAttribute

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_TRACES_PATH = "/v1/traces"
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_CA_VARIABLES = ("CHAINSLO_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
# Set by platforms that freeze or stop a process as soon as it has answered.
_SERVERLESS_VARIABLES = (
    "AWS_LAMBDA_FUNCTION_NAME",
    "K_SERVICE",
    "FUNCTION_TARGET",
    "FUNCTIONS_WORKER_RUNTIME",
    "VERCEL",
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    endpoint: str = field(default="http://127.0.0.1:4318" + _TRACES_PATH, repr=False)
    token: str | None = field(default=None, repr=False)
    service: str
    version: str = ""
    environment: str = ""
    capture_content: bool = False
    capture_errors: bool = False
    redact: Callable[[str], str | None] | None = None
    budget: Budget | None = None
    side_effect_tools: frozenset[str] = frozenset()
    exporters: tuple["SpanExporter", ...] = ()
    heartbeat: float = 15.0
    flush_on_return: bool | None = None
    spool_dir: Path
    spool_max_mb: float = 64.0
    ca_bundle: str | None = None
    resource: Mapping[str, str] = field(default_factory=dict)


def _text(value: object) -> str:
    return str(value).strip()


def _endpoint(value: object) -> str:
    try:
        url = urlsplit(_text(value))
        # An "@" further on is the end of a password that holds a "/" or a "#".
        is_url = url.hostname and url.port != 0 and "@" not in url.path + url.fragment
    except ValueError:  # its message quotes the URL
        is_url = False
    if not is_url or url.scheme not in ("http", "https"):
        raise ValueError("must be a URL such as http://chainslo.internal:4318")
    path = url.path.rstrip("/").removesuffix(_TRACES_PATH)
    return url._replace(path=path + _TRACES_PATH).geturl()


def _token(value: object) -> str | None:
    token = _text(value)
    if not (token.isascii() and token.isprintable()):
        raise ValueError("must be printable ASCII")
    return token or None


def _flag(value: object) -> bool:
    word = _text(value).lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("must be true or false")
    return word in ("1", "true", "yes", "on")


def _duration(value: object) -> float:
    match = re.fullmatch(r"(\d*\.?\d+)\s*(ms|s|m|h|)", _text(value))
    if match is None or float(match[1]) == 0:
        raise ValueError("must be a positive duration such as 15s or 500ms")
    return float(match[1]) * _SECONDS[match[2]]


def _megabytes(value: object) -> float:
    if re.fullmatch(r"\d*\.?\d+", _text(value)) is None:
        raise ValueError("must be a number of megabytes")
    return float(_text(value))


def _names(value: object) -> frozenset[str]:
    names = value.split(",") if isinstance(value, str) else value
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise ValueError("must be a list of tools' names")
    return frozenset(filter(None, (name.strip(" \t\r\n'\"[]") for name in names)))


# No error quotes its value: a line of a `.env` file can run into the next, which holds a key.
_PARSERS: dict[str, Callable[[object], object]] = {
    "endpoint": _endpoint,
    "token": _token,
    "service": _text,
    "version": _text,
    "environment": _text,
    "capture_content": _flag,
    "capture_errors": _flag,
    "side_effect_tools": _names,
    "heartbeat": _duration,
    "flush_on_return": _flag,
    "spool_dir": lambda value: Path(_text(value)).expanduser().absolute(),
    "spool_max_mb": _megabytes,
}


class BadEndpoint(ValueError):
    """The environment names no usable server, and the default one is not what the user meant."""


def variables() -> dict[str, str]:
    """The part of the environment that settings come from."""
    prefixes = ("CHAINSLO_", "OTEL_", *_CA_VARIABLES, *_SERVERLESS_VARIABLES)
    return {name: text for name, text in os.environ.copy().items() if name.startswith(prefixes)}


def disabled(environ: Mapping[str, str]) -> bool:
    return bool(_from_environment(environ, "disabled", _flag))


def load(arguments: Mapping[str, Any], environ: Mapping[str, str] = os.environ) -> Settings:
    """A bad argument raises. A bad variable only warns: a deployment's typo must not stop it."""
    resource = _otel_resource(environ.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    values: dict[str, Any] = {
        "service": environ.get("OTEL_SERVICE_NAME")
        or resource.get(ResourceAttribute.SERVICE)
        or _program_name(),
        "version": resource.get(ResourceAttribute.VERSION, ""),
        "environment": resource.get(ResourceAttribute.ENVIRONMENT)
        or resource.get(ResourceAttribute.LEGACY_ENVIRONMENT, ""),
        "flush_on_return": any(name in environ for name in _SERVERLESS_VARIABLES) or None,
        "ca_bundle": next(filter(None, map(environ.get, _CA_VARIABLES)), None),
    }
    for name, parse in _PARSERS.items():
        if name in arguments:
            try:
                values[name] = parse(arguments[name])
            except ValueError as error:
                raise ValueError(f"chainslo.instrument(): {name} {error}") from None
        elif (value := _from_environment(environ, name, parse)) is not None:
            values[name] = value
    if "spool_dir" not in values:
        values["spool_dir"] = _default_spool_dir()
    redact, budget = arguments.get("redact"), arguments.get("budget")
    if redact is not None and not callable(redact):
        raise TypeError("chainslo.instrument(): redact must be a function from text to text")
    if budget is not None and not isinstance(budget, Budget):
        raise TypeError("chainslo.instrument(): budget must be a chainslo.Budget")
    budget = budget or _budget(environ.get("CHAINSLO_BUDGET", ""))
    exporters = _exporters(arguments.get("exporters", ()))
    return Settings(**values, redact=redact, budget=budget, exporters=exporters, resource=resource)


def _budget(text: str) -> Budget | None:
    """Read `max_cost_usd=2,scope=conversation`. A mistake in one cap leaves the others in force."""
    caps: dict[str, Any] = {}
    for item in filter(str.strip, re.split(r"[,;]|(?<=\w)\s+(?=\w+\s*=)", text)):
        name, _, value = (part.strip(" \t\r\n'\"$") for part in item.partition("="))
        try:
            cap = {
                name: value if value.isalpha() else int(value) if value.isdigit() else float(value)
            }
            Budget(**cap)  # type: ignore[arg-type]
            caps |= cap
        except (TypeError, ValueError):
            warn_once(
                "CHAINSLO_BUDGET",
                "CHAINSLO_BUDGET must be like max_cost_usd=2,max_repeats=5; ignoring a part of it",
            )
    return Budget(**caps) if caps else None


def _exporters(given: object) -> tuple["SpanExporter", ...]:
    if given:
        try:
            import opentelemetry.sdk.trace.export  # noqa: F401
        except ImportError as error:
            hint = "chainslo.instrument(): exporters needs `pip install 'chainslo[otel]'`"
            raise ImportError(hint) from error
    if isinstance(given, list | tuple) and all(
        hasattr(each, "export") and hasattr(each, "force_flush") and not isinstance(each, type)
        for each in given
    ):
        return tuple(given)
    raise TypeError("chainslo.instrument(): exporters must be a list of SpanExporter objects")


def _from_environment(
    environ: Mapping[str, str], name: str, parse: Callable[[object], object]
) -> object:
    variable = f"CHAINSLO_{name.upper()}"
    if not (text := environ.get(variable, "").strip()):
        return None
    try:
        return parse(text)
    except ValueError as error:
        if name == "endpoint":
            raise BadEndpoint(f"{variable} {error}") from None
        warn_once(variable, "%s %s; ignoring it", variable, error)
        return None


def _otel_resource(text: str) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in text.split(","))
    return {key.strip(): unquote(value.strip()) for key, equals, value in pairs if equals}


def _program_name() -> str:
    script = Path(sys.argv[0] if sys.argv else "")
    if script.name == "-m":  # the interpreter has not found the module yet
        module = sys.orig_argv[-len(sys.argv)]
        return module.removeprefix("-m").rpartition(".")[2]
    name = script.parent.name if script.stem == "__main__" else script.stem
    name = "python" if name in ("", "-", "-c") else name
    # LangGraph's server runs any project, in a process that may have no script.
    is_served = name in ("python", "langgraph") and Path("langgraph.json").exists()
    return Path.cwd().name if is_served else name


def _default_spool_dir() -> Path:
    try:
        root = tempfile.gettempdir()
    except OSError:  # a read-only container; the spool will say so if it is ever needed
        root = "/tmp"
    user = f"-{os.getuid()}" if hasattr(os, "getuid") else ""
    return Path(root, f"chainslo-spool{user}")
