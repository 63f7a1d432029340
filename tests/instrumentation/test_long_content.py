import json

import pytest

from chainslo._export.long_content import fitted


def messages(*texts):
    return json.dumps([{"role": "user", "parts": [{"content": text}]} for text in texts])


def test_a_long_prompt_keeps_its_last_messages_and_stays_json():
    kept = fitted(messages(*[f"{n} é" * 20 for n in range(100)], "the question"), 1000)
    assert len(kept.encode()) <= 1000
    first, *_, last = json.loads(kept)
    assert "cut" in first["parts"][0]["content"]
    assert last["parts"] == [{"content": "the question"}]


@pytest.mark.parametrize(
    "text", ["é" * 2000 + "end", messages("x" * 2000 + "end"), "[" * 9999 + "end"]
)
def test_anything_else_keeps_its_end_after_a_mark(text):
    kept = fitted(text, 1000)
    assert len(kept.encode()) <= 1000
    assert kept.startswith("[chainslo cut")
    assert kept.endswith(text[-100:])


def test_what_fits_is_left_alone():
    assert fitted("é" * 500, 1000) == "é" * 500
