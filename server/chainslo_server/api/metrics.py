"""`/metrics`, for Prometheus. Runs are revised after the fact, so their counts are gauges."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from chainslo_alerts.on_call import incidents, objectives
from chainslo_server.api.dependencies import ServicesDep
from chainslo_server.services import Services
from chainslo_storage.alerting.signals import outcome_counts
from chainslo_storage.errors import StorageError
from chainslo_storage.queries.feedback import feedback_totals
from chainslo_storage.queries.selection import Selection
from chainslo_storage.rollup.queue import backlog

router = APIRouter(tags=["health"])

_SLO_GAUGES = {
    "target": "The objective's target.",
    "attained": "The share of runs that met it, over its window.",
    "budget_remaining": "The share of its error budget that is left.",
    "burn_rate": "The last hour's share of bad runs, over the share that the target allows.",
    "good_runs": "Runs that met it, over its window.",
    "bad_runs": "Runs that missed it, over its window.",
}
_ALL = 2**32 - 1


@dataclass(frozen=True)
class _Snapshot:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


@router.get("/metrics", response_class=Response)
def metrics(services: ServicesDep) -> Response:
    """Run counts, budgets and alerts. It answers while storage is down, and says so."""
    try:
        stored, up = [*_runs(services), *_slos(services), *_alerts(services)], True
    except StorageError:
        stored, up = [], False
    own = [
        _gauge("storage_up", "Whether ClickHouse answered.", "", [(up,)]),
        _gauge(
            "config_ok",
            "Whether the config file on disk is the one in force.",
            "",
            [(services.config.error is None,)],
        ),
    ]
    body = generate_latest(_Snapshot(own + stored)) + generate_latest(REGISTRY)
    return Response(body, media_type=CONTENT_TYPE_LATEST)


def _runs(services: Services) -> Iterator[Metric]:
    now = services.clock()
    yield _gauge(
        "runs",
        "Runs that started within the window, by their outcome now.",
        "chain environment outcome window",
        (
            (row.chain, row.environment, row.outcome, window, runs)
            for row in outcome_counts(services.database, now)
            for window, runs in (("1h", row.hour), ("24h", row.day))
        ),
    )
    given = feedback_totals(services.database, Selection(since=now - timedelta(days=1)))
    yield _gauge(
        "feedback_runs",
        "Runs that started in the last 24 hours, by their latest feedback of each name.",
        "chain name result",
        (
            (each.chain, each.name, result, runs)
            for each in given
            for result, runs in (
                ("passed", each.passed),
                ("failed", each.failed),
                ("scored", each.runs - each.passed - each.failed),
            )
        ),
    )
    waited = backlog(services.database, now).total_seconds()
    yield _gauge(
        "rollup_lag_seconds", "The age of the oldest span not yet in a run.", "", [(waited,)]
    )


def _slos(services: Services) -> Iterator[Metric]:
    slos = objectives.slos(services.database, services.policy(), services.clock())
    for field, meaning in _SLO_GAUGES.items():
        samples = (
            (slo.chain, slo.environment, slo.name, getattr(slo, field))
            for slo in slos
            if not slo.label
        )
        yield _gauge(f"slo_{field}", meaning, "chain environment objective", samples)


def _alerts(services: Services) -> Iterator[Metric]:
    asked = (services.database, services.policy(), services.clock())
    firing = Counter(
        (alert.chain, alert.environment, alert.kind, alert.severity)
        for alert in incidents.alerts(*asked, firing=True, limit=_ALL)
    )
    samples = ((*labels, count) for labels, count in firing.items())
    yield _gauge("alerts_firing", "Open incidents.", "chain environment kind severity", samples)
    receivers = incidents.receivers(*asked)
    unsent = ((each.name, each.unsent) for each in receivers)
    yield _gauge("receiver_unsent", "Alerts that a receiver is still owed.", "receiver", unsent)
    failing = ((each.name, each.error is not None) for each in receivers)
    yield _gauge("receiver_failing", "Whether its latest attempt failed.", "receiver", failing)


def _gauge(name: str, meaning: str, labels: str, samples: Iterable[tuple[object, ...]]) -> Metric:
    """Each sample is its labels and then its value. One with no value is left out, never zero."""
    gauge = GaugeMetricFamily(f"chainslo_{name}", meaning, labels=labels.split())
    for *names, value in samples:
        if isinstance(value, int | float):
            gauge.add_metric([str(each) for each in names], float(value))
    return gauge
