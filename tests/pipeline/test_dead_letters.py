from dataclasses import replace
from random import Random

import pytest

from gateway.pipeline.dead_letter import (
    DeadLetterWriter,
    Envelope,
    UnreadableDeadLetter,
    read_dead_letter,
    reasons_for,
)
from gateway.pipeline.keys import Keys
from gateway.pipeline.outcome import Violation
from tests.support.offline import KEYS

ORIGINAL = Envelope(key=b"CANARY-1", value=b"CANARY-2", headers=[("h", b"CANARY-3"), ("h", None)])
VIOLATION = Violation(stage="rules", rule="r", field="a", message="m", outputs=("v1", "v2"))
# As format 1 stores it. Every later release must open it.
STORED = Envelope(
    key=None,
    value=bytes.fromhex(
        "d266e4f415139fb850c69ea2f76293c83d755c9fffe1963adf5cd88148009e6a74fded"
        "fd205636b090ca45dd7093ec86ca002eb5b51ab2338e602bed0cac7854fdbb"
    ),
    headers=[
        ("gateway.source", b"raw/2/7"),
        ("gateway.dlq.format", b"1"),
        ("gateway.dlq.contract", b"c"),
        ("gateway.dlq.timestamp", b"5"),
        ("gateway.dlq.outputs", b"v1,v2"),
        (
            "gateway.dlq.violations",
            b'[{"stage":"rules","rule":"r","field":"a","message":"m","outputs":["v1","v2"]}]',
        ),
        ("gateway.dlq.payload", b"sealed"),
        ("gateway.dlq.key_id", b"81b59e19"),
    ],
)


def write(original, keys, violations=(VIOLATION,)):
    writer = DeadLetterWriter("c", keys)
    return writer.write(original, b"raw/2/7", 5, reasons_for(tuple(violations)), 100_000)


def test_a_stored_letter_opens():
    letter = read_dead_letter(STORED)

    assert (letter.topic, letter.partition, letter.offset, letter.timestamp) == ("raw", 2, 7, 5)
    assert (letter.violations, letter.original([Keys("x" * 32), KEYS])) == ((VIOLATION,), ORIGINAL)


def test_a_sealed_letter_shows_nothing_of_the_original():
    letter = write(ORIGINAL, KEYS)

    assert letter.headers == STORED.headers
    assert "CANARY" not in repr(letter)


@pytest.mark.parametrize(
    ("stored", "keys", "problem"),
    [
        (STORED, Keys("x" * 32), "another secret"),
        (replace(STORED, value=STORED.value[:-1]), KEYS, "seal is broken"),
        (replace(STORED, headers=[*STORED.headers, ("gateway.source", b"raw/2/8")]), KEYS, "seal is broken"),
        (replace(STORED, headers=[*STORED.headers, ("gateway.dlq.format", b"2")]), KEYS, "format"),
        (replace(STORED, headers=[*STORED.headers, ("gateway.dlq.violations", b"[1]")]), KEYS, "damaged"),
    ],
)
def test_an_unreadable_letter_says_why(stored, keys, problem):
    with pytest.raises(UnreadableDeadLetter, match=problem):
        read_dead_letter(stored).original([keys])


@pytest.mark.parametrize(
    ("keys", "value", "payload"),
    [
        pytest.param(None, b"x", "original", id="clear"),
        pytest.param(KEYS, bytes(500_000), "sealed", id="compressed"),
        pytest.param(KEYS, Random(0).randbytes(99_950), "pointer", id="too-large-to-seal"),
        pytest.param(None, bytes(99_950), "pointer", id="too-large"),
    ],
)
def test_a_letter_fits_its_topic(keys, value, payload):
    original = replace(ORIGINAL, value=value)
    letter = read_dead_letter(write(original, keys, [VIOLATION] * 5000))

    assert letter.payload == payload and letter.stored.size <= 100_000
    assert payload == "pointer" or letter.original([KEYS]) == original


def test_headers_do_not_pile_up_when_a_letter_fails_again():
    once = write(ORIGINAL, None)

    assert write(write(once, None), None) == once
