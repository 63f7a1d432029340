"""Values past a server's limits on a parameter and a URL, which the front enforces."""

from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone
from uuid import uuid4

import pytest

from chainslo_analysis.reports import run_detail
from chainslo_storage.clock import EPOCH
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup.queue import SPANS_PER_PASS, requeue_spans
from chainslo_storage.schema import migrate
from tests.alerts.inboxes import Inbox
from tests.alerts.rig import Rig
from tests.support.clickhouse_front import Front
from tests.support.long_term import RELEASES, long_term_front
from tests.support.spans import Run

TEXT = "'; -- \" ` \\ \\N \\x41 \n\r\t\0 100% %s %(x)s {x:String} $a$ /* 名 LIMIT 0"
MOMENT = datetime(2026, 3, 1, 12, 0, 0, 123456, timezone(timedelta(hours=5, minutes=30)))
VALUES = [
    ("String", TEXT),
    ("String", ""),
    ("Nullable(String)", None),
    ("Nullable(String)", "NULL"),
    ("Array(String)", [TEXT, ""]),
    ("Array(String)", []),
    ("Array(Tuple(String, Int64))", [(TEXT, -1)]),
    ("Array(Float64)", [1e300, 5e-05]),
    ("Array(UInt64)", [2**64 - 1]),
    ("Array(Date)", [date(2026, 3, 1)]),
    ("Date", date(1970, 1, 1)),
    ("DateTime64(6, 'UTC')", MOMENT),
    ("DateTime64(6, 'UTC')", EPOCH),
    ("DateTime64(6, 'UTC')", datetime(1999, 1, 1, tzinfo=UTC)),
    ("DateTime64(6, 'UTC')", datetime(2290, 1, 1, tzinfo=UTC)),
    ("Bool", True),
    ("Bool", False),
    ("UUID", uuid4()),
]


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    with long_term_front(RELEASES[0], tmp_path_factory.mktemp("oldest")) as front:
        yield front


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    with closing(Front(tmp_path_factory.mktemp("newest"))) as front:
        yield front.start()


@pytest.fixture
def database(oldest):
    with closing(Database.remote(oldest.url(f"test_{uuid4().hex}"))) as opened:
        migrate(opened)
        yield opened


@pytest.fixture(params=["oldest", "newest"])
def empty(request):
    with closing(Database.remote(request.getfixturevalue(request.param).url())) as opened:
        yield opened


def test_the_front_refuses_what_a_server_would(empty):
    with pytest.raises(StorageError, match="too long"), empty.client() as client:
        client.query("SELECT {text:String}", {"text": "x" * (128 * 2**10 + 1)})


@pytest.mark.parametrize("size", [0, 200_000])
def test_a_value_is_the_same_beside_a_small_or_a_large_one(empty, size):
    for kind, value in VALUES:
        sql = f"SELECT {{value:{kind}}} AS value, length({{other:String}}) AS size"
        rows = empty.rows(sql, {"value": value, "other": "x" * size})
        assert rows == [{"value": value, "size": size}], kind


@pytest.mark.parametrize(("count", "size"), [(20, 90_000), (2000, 600)])
def test_many_values_that_each_fit_are_taken_together(empty, count, size):
    texts = {f"text{number}": "%" * size for number in range(count)}
    listed = ", ".join(f"{{{name}:String}}" for name in texts)

    empty.execute(f"CREATE OR REPLACE TABLE t ENGINE = Log AS SELECT [{listed}] AS texts", texts)

    assert empty.value(f"SELECT texts = [{listed}] FROM t", texts) == 1


def test_10000_chains_each_keep_their_own_objective_and_rules(pipeline, tmp_path):
    names = [f"a chain with a long name, {number}" for number in range(10_000)]
    chains = "".join(f'\n  "{name}": {{slo: {{completion: 95%}}}}' for name in names[:-1])
    last = "{required_tools: [pay], slo: {completion: 90%, cost: {under: 1, target: 90%}}}"
    with closing(Inbox()) as hook:
        rig = Rig(pipeline, hook, tmp_path)
        rig.store(rig.runs(good=40, chain=names[0]), rig.runs(good=40, chain=names[-1]))

        rig.configure(f'chains:{chains}\n  "{names[-1]}": {last}')
        pipeline.roll()
        rig.turn()

        assert [(body["chain"], body["kind"]) for body in hook.bodies] == [
            (names[-1], "completion")
        ]
        assert [slo.attained for slo in rig.slos(chain=names[0])] == [1]


def test_a_pass_of_the_greatest_size_is_rolled_up(pipeline):
    run = Run("many")
    for _ in range(9):
        run.model()
    database, traces = pipeline.send(run.end().spans).roll().database, SPANS_PER_PASS // 10
    database.execute(
        f"INSERT INTO spans SELECT * REPLACE MD5(toString(arrayJoin(range({traces - 1})))) "
        "AS trace_id FROM spans"
    )
    requeue_spans(database, "true", {}, pipeline.clock())

    pipeline.roll()

    assert database.value("SELECT (count(), sum(model_calls)) FROM current_runs") == (
        traces,
        traces * 9,
    )


def test_a_page_shows_a_run_of_20000_spans(pipeline):
    run = Run("long")
    for number in range(19_999):
        run.tool("search", attributes={"number": number})
    pipeline.send(run.end().spans).roll()

    spans = run_detail(pipeline.database, run.id).spans

    numbers = [span.attributes["number"] for span in spans if span.kind == "tool"]
    assert numbers == list(range(19_999))
