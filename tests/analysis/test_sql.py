import re
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from chainslo_storage.database import Database
from chainslo_storage.queries import user_sql
from chainslo_storage.queries.sql_guard import Refused
from chainslo_storage.queries.user_sql import run_sql
from chainslo_storage.schema import migrate
from tests.analysis.history import NOW, ago, batch, store
from tests.support.long_term import RELEASES, long_term_front
from tests.support.pipeline import Pipeline
from tests.support.spans import Run

SECRET = "kept-from-sql"


@pytest.fixture(scope="module", params=["default", *RELEASES])
def database(request, shared, tmp_path_factory):
    """An older server runs what a newer parser has checked, so each gets every test."""
    with ExitStack() as stack:
        pipeline = shared
        if request.param in RELEASES:
            folder = tmp_path_factory.mktemp("front")
            front = stack.enter_context(long_term_front(request.param, folder))
            pipeline = Pipeline(stack.enter_context(closing(Database.remote(front.url()))))
            pipeline.clock.now = NOW
            migrate(pipeline.database)
        old = Run("old", ago(days=20), labels={"tenant": "acme"}).heartbeat()
        old.tool("charge", attributes={"note": "100% {a:String}"}).end()
        database = store(pipeline, [old, *batch("triage", 3, 1, model="m")])
        database.execute(f"CREATE TABLE private ENGINE = Memory AS SELECT '{SECRET}' AS word")
        yield database


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (
            "select chain, COUNT(*) AS runs, countIf(verdict = 'good') from runs "
            "group by 1 order by runs desc; -- per chain",
            [["triage", 4, 3], ["old", 1, 1]],
        ),
        ("SELECT runs.chain FROM runs WHERE labels['tenant'] IN ('acme', 'b')", [["old"]]),
        (
            "SELECT s.name, sum(s.failures) FROM runs ARRAY JOIN steps AS s GROUP BY 1",
            [["work", 1]],
        ),
        (
            "SELECT count() AS spans, sum(spans.input_tokens), round(sum(spans.cost_usd), 9) "
            "FROM spans JOIN runs USING run_id WHERE kind = 'model' AND runs.outcome = 'failed'",
            [[1, 103, 0.000103]],
        ),
        (
            "SELECT JSONExtractString(attributes, 'note') FROM spans "
            "WHERE attributes LIKE '%100\\% {a:String}%'",
            [["100% {a:String}"]],
        ),
        (
            "WITH private AS (SELECT run_id FROM runs WHERE error IS NOT NULL) "
            "SELECT count() FROM runs WHERE run_id IN private "
            "UNION ALL SELECT count() FROM private",
            [[1], [1]],
        ),
        (
            "SELECT row_number() OVER (ORDER BY started_at), CASE chain WHEN 'old' THEN 'y' END, "
            "started_at FROM runs WHERE now() - INTERVAL 1 DAY < now() ORDER BY 1 LIMIT 1",
            [[1, "y", "2026-03-12T12:30:00.000000Z"]],
        ),
        (
            "SELECT arrayMap(x -> x * 2, [1]), ') FORMAT CSV --', 0 / 0",
            [[[2], ") FORMAT CSV --", None]],
        ),
        ("SELECT chain FROM runs WHERE false LIMIT 0", []),
    ],
)
def test_a_select_on_the_views_is_answered(database, sql, rows):
    assert run_sql(database, sql).rows == rows


@pytest.mark.parametrize(
    ("join", "rows"),
    [
        ("JOIN failed USING run_id", 3),
        ("LEFT JOIN failed USING run_id", 14),
        ("RIGHT JOIN failed USING run_id", 3),
        ("FULL JOIN failed USING run_id", 14),
        ("LEFT SEMI JOIN failed USING run_id", 3),
        ("LEFT ANTI JOIN failed USING run_id", 11),
        ("LEFT ANY JOIN failed USING run_id", 14),
        ("CROSS JOIN runs", 70),
        ("ASOF JOIN failed ON s.run_id = failed.run_id AND s.started_at >= failed.started_at", 3),
        ("JOIN failed ON s.run_id = failed.run_id OR s.name = failed.chain", 6),
        ("JOIN failed ON s.run_id = failed.run_id AND s.name != failed.chain", 2),
        ("JOIN failed ON s.started_at < failed.started_at", 11),
        ("JOIN spans AS parent ON s.run_id = parent.run_id AND parent.kind = 'attempt'", 14),
    ],
)
def test_every_kind_of_join_works(database, join, rows):
    failed = "WITH failed AS (SELECT * FROM runs WHERE outcome = 'failed')"
    assert run_sql(database, f"{failed} SELECT count() FROM spans AS s {join}").rows == [[rows]]


def test_a_query_of_the_greatest_length_is_answered(database):
    names = ", ".join(f"'{number}'" for number in range(4000))
    sql = f"SELECT count() FROM runs WHERE chain IN ({names}, 'old') AND chain != '"
    sql += "名" * (user_sql.MAX_LENGTH - len(sql) - 1) + "'"
    assert run_sql(database, sql).rows == [[1]]


@pytest.mark.parametrize("name", ["ARRAYSUM", "uniqexactif", "peek"])
def test_a_function_that_was_defined_on_the_server_is_refused(database, name):
    database.execute(f"CREATE FUNCTION {name} AS x -> (SELECT word FROM {database.name}.private)")
    try:
        with pytest.raises(Refused, match="not allowed"):
            run_sql(database, f"SELECT {name}(1)")
    finally:
        database.execute(f"DROP FUNCTION {name}")


def test_since_leaves_older_runs_out_of_both_views(database):
    sql = "SELECT (SELECT count() FROM runs), (SELECT count() FROM spans)"
    assert run_sql(database, sql).rows == [[5, 14]]
    assert run_sql(database, sql, ago(days=7)).rows == [[4, 12]]


@pytest.mark.parametrize("view", ["runs", "spans"])
def test_a_view_has_just_the_documented_columns(database, view):
    page = (Path(__file__).parents[2] / "docs/sql.md").read_text()
    section = page.split(f"## The `{view}` view")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    documented = [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]
    columns = run_sql(database, f"SELECT * FROM {view}").columns
    assert sorted(column.name for column in columns) == sorted(documented)


def test_the_documented_examples_run(database):
    page = (Path(__file__).parents[2] / "docs/sql.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    assert len(examples) >= 3
    assert all(run_sql(database, example).columns for example in examples)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("TRUNCATE TABLE private", "Only a SELECT"),
        ("INSERT INTO private SELECT 'x'", "Only a SELECT"),
        ("ALTER TABLE private DELETE WHERE true", "Only a SELECT"),
        ("SET readonly = 0", "Only a SELECT"),
        ("SHOW TABLES", "Only a SELECT"),
        ("DESCRIBE private", "Only a SELECT"),
        ("SELECT 1; DROP TABLE private", "Multi-statements"),
        ("SELECT 1) UNION ALL (SELECT count() FROM private", "Syntax error"),
        ("", "Empty query"),
        ("SELECT * FROM (SELECT 1 SETTINGS max_execution_time = 0)", "SETTINGS"),
        ("SELECT 1 INTO OUTFILE '$folder/out'", "OUTFILE"),
        ("SELECT 1 FORMAT CSV", "--format"),
        ("SELECT * FROM private", "no table private"),
        ("SELECT * FROM $database.runs", "no table"),
        ("SELECT name FROM system.tables", "no table system.tables"),
        ("SELECT (SELECT word FROM private) FROM runs", "no table private"),
        (f"SELECT '{SECRET}' IN private", "no table private"),
        (f"SELECT globalNotIn('{SECRET}', $database.private)", "no table"),
        (f"SELECT '{SECRET}' IN tuple(private)", "Unknown"),
        (f"WITH private AS t SELECT '{SECRET}' IN t, (WITH t AS (SELECT 1) SELECT 1)", "Unknown"),
        ("SELECT word FROM private, (WITH private AS (SELECT 1) SELECT 1) AS b", "Unknown table"),
        ("WITH runs AS (SELECT * FROM runs) SELECT * FROM runs", "another name"),
        ("SELECT deadline FROM runs", "deadline"),
        ("SELECT * FROM {t:Identifier}", "parameters"),
        ("SELECT * FROM merge('private')", "Table functions"),
        ("SELECT * FROM file('$folder/secret', LineAsString)", "Table functions"),
        ("SELECT * FROM url('http://$listener/', LineAsString)", "Table functions"),
        ("SELECT 1 IN url('http://$listener/', LineAsString)", "not allowed|IN takes"),
        ("SELECT * FROM runs, remote('$listener', system.one)", "Table functions"),
        ("SELECT FILE('$folder/secret')", "function FILE"),
        ("SELECT arrayMap(file, ['$folder/secret'])", "function file"),
        ("WITH file AS f SELECT arrayMap(f, ['$folder/secret'])", "not allowed|Unknown"),
        ("SELECT * APPLY(file) FROM (SELECT '$folder/secret')", "APPLY"),
        ("SELECT hasColumnInTable('$database', 'private', 'word')", "not allowed"),
        ("SELECT sleep(1)", "not allowed"),
        ("SELECT chian FROM runs", r"chian.*Maybe you meant: \['chain'\]"),
        ("SELECT '\ud800'", "UTF-8"),
        pytest.param("SELECT " + "1 + " * 9000, "at most", id="too long"),
    ],
)
def test_anything_else_is_refused_with_its_cause(database, tmp_path, sql, cause):
    (tmp_path / "secret").write_text(SECRET)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        for name, value in {
            "folder": tmp_path,
            "database": database.name,
            "listener": address,
        }.items():
            sql = sql.replace(f"${name}", str(value))
        with pytest.raises(Refused, match=cause):
            run_sql(database, sql)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert [file.name for file in tmp_path.iterdir()] == ["secret"]
    assert database.rows("SELECT * FROM private") == [{"word": SECRET}]


COUNTING = "(SELECT arrayJoin(range(100000)) AS n)"


@pytest.mark.parametrize(
    ("limit", "value", "sql", "cause"),
    [
        ("MAX_SECONDS", 0.2, f"SELECT max(a.n * b.n) FROM {COUNTING} a, {COUNTING} b", "took over"),
        ("MAX_MEMORY", 30e6, f"SELECT groupArray(a.n) FROM {COUNTING} a, {COUNTING} b", "memory"),
        ("MAX_ANSWER_BYTES", 1000, f"SELECT toString(n) FROM {COUNTING}", "answer is over"),
    ],
)
def test_a_costly_query_is_stopped(database, monkeypatch, limit, value, sql, cause):
    monkeypatch.setattr(user_sql, limit, value)
    with pytest.raises(Refused, match=cause):
        run_sql(database, sql)


def test_spans_are_read_in_less_memory_than_a_hash_join_needs(new_database, monkeypatch):
    monkeypatch.setattr(user_sql, "MAX_MEMORY", 100_000_000)
    run, traces = Run("many"), 80_000
    for _ in range(9):
        run.model()
    with closing(new_database()) as database:
        store(Pipeline(database), [run.end()])
        for table in ("spans", "span_places"):
            copies = f"MD5(toString(arrayJoin(range({traces - 1})))) AS trace_id"
            database.execute(f"INSERT INTO {table} SELECT * REPLACE {copies} FROM {table}")

        assert run_sql(database, "SELECT count() FROM spans").rows == [[traces * 10]]


def test_a_long_answer_is_cut_and_says_so(database, monkeypatch):
    monkeypatch.setattr(user_sql, "MAX_ROWS", 2)
    answer = run_sql(database, f"SELECT n FROM {COUNTING} ORDER BY n DESC")
    assert (answer.rows, answer.truncated) == ([[99_999], [99_998]], True)


def test_a_query_leaves_its_connection_able_to_write(database):
    run_sql(database, "SELECT 1")
    database.execute("CREATE TABLE after_sql ENGINE = Memory AS SELECT 1 AS one")
    assert database.value("SELECT one FROM after_sql") == 1
