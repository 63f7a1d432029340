import pytest

from chainslo_dashboard import figures
from chainslo_dashboard.figures import MINUS, UNKNOWN


@pytest.mark.parametrize(
    ("show", "given", "text"),
    [
        (figures.percent, (None,), UNKNOWN),
        (figures.percent, (0.0,), "0.0%"),
        (figures.percent, (0.99999,), ">99.9%"),
        (figures.percent, (0.00001,), "<0.1%"),
        (figures.percent, (0.996, 0), ">99%"),
        (figures.points, (-0.081,), f"{MINUS}8.1"),
        (figures.points, (-0.00001,), "+0.0"),
        (figures.money, (None,), UNKNOWN),
        (figures.money, (0.0,), "$0.00"),
        (figures.money, (0.0, 3), "unpriced"),
        (figures.money, (1234.5, 3), "≥ $1,234.50"),
        (figures.money, (0.000027,), "$0.000027"),
        (figures.duration, (0.0002,), "<1ms"),
        (figures.duration, (0.0421,), "42ms"),
        (figures.duration, (59.97,), "1m"),
        (figures.duration, (3725,), "1h 2m"),
        (figures.duration, (180_000,), "2d 2h"),
    ],
)
def test_a_figure_is_never_rounded_into_something_else(show, given, text):
    assert show(*given) == text
