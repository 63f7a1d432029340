import subprocess
import sys
from datetime import timedelta
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chainslo_analysis.text import wording
from chainslo_analysis.text.wording import UNKNOWN

in_a_sentence = partial(wording.percent, trim=True)


@pytest.mark.parametrize(
    ("show", "figure", "text"),
    [
        (wording.percent, (None,), UNKNOWN),
        (wording.percent, (0.0,), "0.0%"),
        (wording.percent, (1.0,), "100.0%"),
        (wording.percent, (1 - 1e-16,), "100.0%"),
        (wording.percent, (0.9994,), "99.9%"),
        (wording.percent, (0.9999,), "99.99%"),
        (wording.percent, (0.99999,), "99.999%"),
        (wording.percent, (0.99999, 2), "99.999%"),
        (wording.percent, (0.00001,), "0.001%"),
        (wording.percent, (0.996, 0), "99.6%"),
        (wording.percent, (-12.5, 0), "-1,250%"),
        (in_a_sentence, (0.0,), "0%"),
        (in_a_sentence, (0.7,), "70%"),
        (in_a_sentence, (0.7, 0), "70%"),
        (in_a_sentence, (1.0,), "100%"),
        (in_a_sentence, (0.0001,), "0.01%"),
        (wording.target, (0.95,), "95%"),
        (wording.target, (0.9995,), "99.95%"),
        (wording.interval, (None, None), UNKNOWN),
        (wording.interval, (0.9996, 1.0), "99.96% to 100.0%"),
        (wording.points, (-0.081,), "-8.1"),
        (wording.points, (-0.00001,), "+0.0"),
        (wording.dollars, (None,), UNKNOWN),
        (wording.dollars, (0.0,), "$0.00"),
        (wording.dollars, (0.0, 3), "unpriced"),
        (wording.dollars, (1234.5, 3), "≥ $1,234.50"),
        (wording.dollars, (-20.0,), "-$20.00"),
        (wording.dollars, (0.9999,), "$1.00"),
        (wording.dollars, (0.5,), "$0.50"),
        (wording.dollars, (0.125,), "$0.125"),
        (wording.dollars, (0.012345,), "$0.0123"),
        (wording.dollars, (5e-05,), "$0.00005"),
        (wording.dollars, (0.000027,), "$0.000027"),
        (wording.dollars, (1e-09,), "$0.000000001"),
        (wording.duration, (None,), UNKNOWN),
        (wording.duration, (0.0002,), "<1ms"),
        (wording.duration, (0.0421,), "42ms"),
        (wording.duration, (59.97,), "1m"),
        (wording.duration, (3725,), "1h 2m"),
        (wording.duration, (180_000,), "2d 2h"),
        (wording.length, (timedelta(seconds=90),), "90 seconds"),
        (wording.length, (timedelta(minutes=150),), "2.5 hours"),
        (wording.last, (timedelta(hours=1),), "the last hour"),
        (wording.last, (timedelta(days=1),), "the last 24 hours"),
        (wording.counted, (1, "run"), "1 run"),
        (wording.counted, (1200, "run"), "1,200 runs"),
        (wording.listed, (["a", "", "b\nc"],), "a, (unnamed), b c"),
        (wording.listed, (list("abcde"), 2), "a, b and 3 more"),
    ],
)
def test_a_figure_is_never_rounded_into_something_else(show, figure, text):
    assert show(*figure) == text


@settings(derandomize=True, database=None)
@given(st.integers(1, 10**9), st.integers(1, 10**9), st.integers(0, 2), st.booleans())
def test_only_all_is_100_percent_and_only_none_is_0(good, bad, digits, trim):
    text = wording.percent(good / (good + bad), digits, trim=trim)
    assert 0 < float(text.removesuffix("%")) < 100


@pytest.mark.parametrize("runs", [200, 2_000, 20_000, 200_000, 2_000_000])
def test_nor_is_a_share_that_lies_on_the_edge_of_rounding(runs):
    for digits in range(5):
        for share in (1 / runs, (runs - 1) / runs):
            assert 0 < float(wording.percent(share, digits).removesuffix("%")) < 100


def test_commands_start_without_the_servers_libraries():
    program = "import sys, chainslo_server.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "chainslo_analysis.text.wording" in loaded
    assert not {"chainslo_storage", "clickhouse_connect", "fastapi", "pydantic"} & set(loaded)
