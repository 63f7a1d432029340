"""Mistakes that lie between keys."""

import re
from collections.abc import Iterator

from chainslo._judging.patterns import is_among, is_pattern
from chainslo_alerts.receivers.secrets import SECRET_PREFIX
from chainslo_server.config.chains import Chain
from chainslo_server.config.mistakes import Key, Mistake, dotted, is_plain, shown, suggestion
from chainslo_server.config.model import Config

_OPPOSITES = (
    ("good", "ignore", "good and ignored"),
    ("accept", "reject", "accepted and rejected"),
    ("required_steps", "failure_steps", "required and a failure"),
    ("required_tools", "failure_tools", "required and a failure"),
)


def contradictions(config: Config) -> Iterator[Mistake]:
    retention = config.retention
    if "spans" in retention.model_fields_set and retention.runs < retention.spans:
        problem = "is shorter than retention.spans, and spans go with their run. Raise it."
        yield Mistake(("retention", "runs"), problem)
    yield from _in_chain(config, ("defaults",), config.defaults, config.defaults)
    for name, written in config.chains.items():
        yield from _in_chain(config, ("chains", name), written, config.chain(name))
        for kind in sorted(
            written.severities.model_fields_set & {"telemetry_lost", "storage_down"}
        ):
            problem = "concerns no single chain. Move it under defaults.severities."
            yield Mistake(("chains", name, "severities", kind), problem)
    yield from _in_teams(config)
    if config.digest:
        yield from _unknown_receivers(config, ("digest", "notify"), config.digest.notify)
        for name in config.digest.notify:
            receiver = config.receivers.get(name)
            if receiver and receiver.type in ("pagerduty", "alertmanager"):
                problem = (
                    f"names {shown(name)}, which takes only alerts. Use slack, webhook or apprise."
                )
                yield Mistake(("digest", "notify"), problem)


def _in_teams(config: Config) -> Iterator[Mistake]:
    auth = config.auth
    taken = {*auth.ingest_token, *auth.read_token, *auth.admin_token}
    for name, team in config.teams.items():
        key = "teams", name
        if not re.fullmatch(r"[\w .-]{1,100}", name):
            yield Mistake(key, "is no name for a team. Use letters, digits, spaces, . _ and -.")
        yield from _unknown_receivers(config, (*key, "receivers"), team.receivers)
        for kind in ("read_token", "ingest_token"):
            if not taken.isdisjoint(getattr(team, kind)):
                yield Mistake((*key, kind), "is also another token. Give the team its own.")
        taken.update(team.read_token, team.ingest_token)
    for name, chain in config.chains.items():
        for receiver in chain.notify or ():
            owned = [team.chains for team in config.teams.values() if receiver in team.receivers]
            if owned and not is_pattern(name) and not any(is_among(name, each) for each in owned):
                problem = f"names {shown(receiver)}, whose team does not have this chain."
                yield Mistake(("chains", name, "notify"), problem)


def _in_chain(config: Config, key: Key, written: Chain, in_force: Chain) -> Iterator[Mistake]:
    yield from _unknown_receivers(config, (*key, "notify"), written.notify or ())
    for first, second, meaning in _OPPOSITES:
        both = [each for each in getattr(in_force, first) if each in getattr(in_force, second)]
        if both and (own := sorted(written.model_fields_set & {first, second})):
            name = both[0] if is_plain(both[0]) else "a name"
            problem = f"makes {name} both {meaning}. Keep it in one of the two lists."
            yield Mistake((*key, own[-1]), problem)
    slo = in_force.slo
    if written.slo and slo and slo.window > config.retention.runs:
        problem = "is longer than runs are kept. Shorten it, or raise retention.runs."
        if "window" in written.slo.model_fields_set:
            yield Mistake((*key, "slo", "window"), problem)
        elif "window" not in slo.model_fields_set and (slo.completion or slo.cost or slo.duration):
            yield Mistake((*key, "slo", "window"), f"({slo.window.days}d by default) {problem}")


def _unknown_receivers(config: Config, key: Key, names: tuple[str, ...]) -> Iterator[Mistake]:
    for name in names:
        if name not in config.receivers:
            known = list(filter(is_plain, config.receivers))
            fix = suggestion(name, known) if known else "Add it under receivers."
            yield Mistake(key, f"names {shown(name)}, which is not a receiver. {fix}")


def cautions(config: Config) -> Iterator[str]:
    """Yield what is allowed, but probably not meant."""
    chains = [("defaults", config.defaults)]
    chains += [(dotted(("chains", name)), config.chain(name)) for name in config.chains]
    for key, chain in chains:
        slo = chain.slo
        has_objective = slo and (slo.completion or slo.cost or slo.duration)
        if slo and not has_objective and key != "defaults":
            yield f"{key}.slo sets no objective. Add completion, cost or duration."
        pages = has_objective or chain.page_after_failures or chain.no_data_after or chain.max_spend
        reached = chain.notify if chain.notify is not None else config.receivers
        if pages and not any("page" in config.receivers[name].severities for name in reached):
            yield f"no receiver takes the pages of {key}, so they show only on the dashboard."
    for name, receiver in config.receivers.items():
        secret = receiver.secret if receiver.type == "webhook" else None
        if secret and not secret.get_secret_value().startswith(SECRET_PREFIX):
            yield (
                f"receivers.{shown(name)}.secret does not start with whsec_, so a Standard "
                "Webhooks library that is given it will reject every signature. Write whsec_ and "
                "the secret in base64, which signs the same: "
                'printf %s "$SECRET" | openssl base64 -A'
            )
    if not config.auth.oidc and any(team.groups for team in config.teams.values()):
        yield "teams name groups, but without auth.oidc nobody can sign in as a member."
    if config.receivers and not config.public_url:
        yield "public_url is not set, so links in alerts use the address that the server binds."
