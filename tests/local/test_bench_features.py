"""The features scenario runs, and refuses outputs that differ from those of the loop by hand."""

import pytest

from bench import features
from bench.stage import BenchError


@pytest.fixture(autouse=True)
def _few_records(monkeypatch):
    for name, value in {"_RUNS": 1, "_BATCH_RECORDS": 20, "_BATCH_BYTES": 1, "_TRY_RECORDS": (5,)}.items():
        monkeypatch.setattr(features, name, value)


def test_every_case_is_timed_and_agrees_with_its_loop_by_hand():
    summary = features.run(None, "", 1, lambda _text: None)

    assert all(row["cpu_us"] > 0 for row in summary["results"])
    assert "try, 5 orders" in features.as_text(summary)


def test_other_outputs_are_refused(monkeypatch):
    monkeypatch.setattr(features, "SOURCE_HEADER", "another")

    with pytest.raises(BenchError, match="not those of the loop by hand"):
        features.run(None, "rules: 1", 1, lambda _text: None)
