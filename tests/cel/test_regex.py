import random

import pytest

from gateway.cel.runtime.regex import compile_re2, compile_rust
from tests.cel.shop import evaluate

PIECES = [
    *"ab1_ é😀\n.^$|*+?()[]{}-&~#",
    *(r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", r"\b", r"\B", r"\A", r"\z", r"\.", r"\-", r"\]", r"\\"),
    *(r"\n", r"\v", r"\xe9", r"\<", r"\_", r"\pL", r"\Qa\E", "(?:", "(?i)", "(a|b)", "(a|)", "(ab?)"),
    *("{2}", "{0}", "{1,2}", "{1,}", "{,2}", "{01}", "*?", "[a-c]", "[^a]", r"[^\W1]", r"[\d-a]", "[a-]"),
    *("[^", "[a&&b]", "[a~~b]", "[+--]", "[--a]", "[]a]", "[^]a]", "[[:alpha:]]", "[a-b-1]", "[ -é]"),
]
LETTERS = "aaabb11_ Aé٣😀\n\r\v\xa0-]&~.,{}<\\"


def test_the_quick_engine_agrees_with_re2():
    rng = random.Random(0)
    texts = ["".join(rng.choices(LETTERS, k=rng.randrange(6))) for _ in range(500)] + ["a\ud800"]
    compared = 0
    for _ in range(5000):
        pattern = "".join(rng.choices(PIECES, k=rng.randrange(1, 6)))
        general = compile_re2(pattern)
        if isinstance(general, str) or (quick := compile_rust(pattern)) is None:
            continue
        compared += 1
        assert [text for text in rng.sample(texts, 40) if quick(text) != general(text)] == [], pattern

    assert compared > 1000


@pytest.mark.parametrize("pattern", ["^[^@]+@[^@]+$", r"^[\w.+-]+@\w+\.[a-z]{2,}$", r"^(EU|US)-\d{4}$"])
def test_everyday_patterns_get_the_quick_engine(pattern):
    assert compile_rust(pattern) is not None


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"^\d$", "٣", False),
        ("^a$", "a\n", False),
        ("(?i)^é$", "É", True),
        pytest.param("^(a+)+$", "a" * 100_000 + "b", False, id="no-backtracking"),
    ],
)
def test_patterns_mean_what_re2_says(pattern, text, expected):
    assert evaluate(f"message.id.matches(r'{pattern}')", id=text) is expected
