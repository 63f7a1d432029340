"""The config, as the policy that alerting works from."""

from collections.abc import Mapping
from typing import get_args

from pydantic import SecretStr

from chainslo._judging.patterns import in_order, is_pattern
from chainslo_alerts.policy import ChainPolicy, DigestSchedule, Objective, Policy, Route, TeamPolicy
from chainslo_alerts.receivers.alertmanager import Alertmanager
from chainslo_alerts.receivers.apprise import Apprise
from chainslo_alerts.receivers.base import Receiver
from chainslo_alerts.receivers.pagerduty import PagerDuty
from chainslo_alerts.receivers.slack import Slack
from chainslo_alerts.receivers.webhook import Webhook
from chainslo_server.config import receivers
from chainslo_server.config.chains import Chain, MaxSpend, SloSettings
from chainslo_server.config.file import ConfigFile
from chainslo_server.config.model import Config
from chainslo_storage.alerting.judged_runs import FEEDBACK_OBJECTIVE


class CurrentPolicy:
    """Call it for the policy of the config in force. `url` stands in for `public_url`."""

    def __init__(self, file: ConfigFile, url: str) -> None:
        self._file, self._url = file, url
        self._built: tuple[Config, Policy] | None = None

    def __call__(self) -> Policy:
        config, built = self._file.current, self._built
        if built is None or built[0] is not config:
            self._built = built = (config, alert_policy(config, self._url))
        return built[1]


def alert_policy(config: Config, url: str) -> Policy:
    digest = config.digest
    return Policy(
        defaults=_chain(config.defaults),
        chains={name: _chain(config.chain(name)) for name in config.chains if not is_pattern(name)},
        patterns={name: _chain(config.chain(name)) for name in in_order(config.chains)},
        routes={
            name: Route(_receiver(receiver), receiver.severities)
            for name, receiver in config.receivers.items()
        },
        max_spend=_limits(config.max_spend),
        base_url=config.public_url or url,
        evaluate_every=config.evaluate_every,
        heartbeat_url=config.heartbeat_url.get_secret_value() if config.heartbeat_url else None,
        digest=None if digest is None else _schedule(digest),
        zone=config.zone,
        teams={
            name: TeamPolicy(each.chains, each.receivers) for name, each in config.teams.items()
        },
    )


def _chain(chain: Chain) -> ChainPolicy:
    slo, objectives = chain.slo or SloSettings(), []
    if slo.completion:
        objectives.append(Objective("completion", slo.completion))
    if slo.cost:
        objectives.append(Objective("cost", slo.cost.target, slo.cost.under))
    if slo.duration:
        seconds = slo.duration.under.total_seconds()
        objectives.append(Objective("duration", slo.duration.target, seconds))
    for name, target in (slo.feedback or {}).items():
        if target:
            objectives.append(Objective(FEEDBACK_OBJECTIVE + name, target))
    return ChainPolicy(
        objectives={objective.name: objective for objective in objectives},
        window=slo.window,
        environment=slo.environment,
        page_after_failures=chain.page_after_failures,
        no_data_after=chain.no_data_after,
        max_spend=_limits(chain.max_spend),
        runbook=chain.runbook,
        notify=chain.notify,
        by=slo.by,
        requires_approvals=bool(chain.approval_required),
        severities=chain.severities.model_dump(exclude_none=True),
    )


def _limits(spend: MaxSpend | None) -> dict[str, float]:
    return spend.model_dump(exclude_none=True) if spend else {}


def _schedule(digest: receivers.DigestSettings) -> DigestSchedule:
    weekday = get_args(receivers.Weekday).index(digest.day)
    return DigestSchedule(digest.notify, weekday, digest.at, digest.environment)


def _receiver(given: receivers.ReceiverSettings) -> Receiver:
    url = given.url.get_secret_value()
    match given:
        case receivers.PagerDutySettings():
            return PagerDuty(url, given.routing_key.get_secret_value())
        case receivers.SlackSettings():
            return Slack(url)
        case receivers.AlertmanagerSettings():
            return Alertmanager(url, _revealed(given.headers))
        case receivers.WebhookSettings():
            secret = given.secret.get_secret_value() if given.secret else None
            return Webhook(url, secret, _revealed(given.headers))
        case receivers.AppriseSettings():
            return Apprise(url)


def _revealed(headers: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in headers.items()}
