"""Makes up text that a regular expression is likely to match. The contract's own rule has the last word."""

import re
import string
import warnings
from collections.abc import Callable
from importlib import import_module
from random import Random
from typing import Any, TypeAlias

Sampler: TypeAlias = Callable[[Random], str]

_EXTRA_REPEATS = 7
_MAX_CHARACTERS = 10_000
_LENGTH_TRIES = 200
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
# The first that a class allows any of is used, so that "anything but @" gives a word.
_ALPHABETS = (string.ascii_lowercase, string.ascii_uppercase + string.digits, string.punctuation + " ")


def sampler(pattern: str, shortest: int = 0, longest: int = _MAX_CHARACTERS) -> Sampler | None:
    """Return None for syntax that only RE2 has, and for a pattern whose matches can be huge."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # The standard library gives a pattern's syntax tree nowhere else.
            nodes = import_module("re._parser").parse(pattern.replace(r"\z", "$"))
            sample, reach = _sequence(nodes, max(_EXTRA_REPEATS, shortest))
    except (re.error, RecursionError, OverflowError):
        return None

    def of_length(random: Random) -> str:
        for _ in range(_LENGTH_TRIES):
            if shortest <= len(text := sample(random)) <= longest:
                break
        return text

    return of_length if reach <= _MAX_CHARACTERS else None


def _sequence(nodes: Any, extra: int) -> tuple[Sampler, int]:
    """Return a sampler that repeats a part up to `extra` more times than it must, and its longest text."""
    parts = [_part(operator.name, argument, extra) for operator, argument in nodes]
    samplers = [sample for sample, length in parts if length]
    return lambda random: "".join([each(random) for each in samplers]), sum(length for _, length in parts)


def _part(operator: str, argument: Any, extra: int) -> tuple[Sampler, int]:
    if letters := _letters(operator, argument):
        return lambda random: random.choice(letters), 1
    if operator == "SUBPATTERN":
        return _sequence(argument[-1], extra)
    if operator == "BRANCH":
        options = [_sequence(each, extra) for each in argument[1]]
        return lambda random: random.choice(options)[0](random), max(length for _, length in options)
    if not operator.endswith("_REPEAT"):
        return lambda _random: "", 0
    least, most, body = argument
    most = min(most, least + extra)
    if len(body) == 1 and (letters := _letters(body[0][0].name, body[0][1])):
        return lambda random: "".join(random.choices(letters, k=random.randint(least, most))), most
    once, length = _sequence(body, _EXTRA_REPEATS)
    return lambda random: "".join([once(random) for _ in range(random.randint(least, most))]), most * length


def _letters(operator: str, argument: Any) -> str:
    """Return what a node of one character can be, or nothing for any other node."""
    if operator == "LITERAL":
        return chr(argument)
    if operator == "RANGE":
        return "".join(map(chr, range(argument[0], min(argument[1], argument[0] + 255) + 1)))
    if operator == "CATEGORY":
        escape = _CATEGORIES[argument.name.rpartition("_")[2]]
        return "".join(re.findall(escape.upper() if "NOT" in argument.name else escape, "".join(_ALPHABETS)))
    if operator == "IN":
        listed = "".join(_letters(each.name, value) for each, value in argument)
        return _other_than(listed) if argument[0][0].name == "NEGATE" else listed
    if operator in ("ANY", "NOT_LITERAL"):
        return _other_than(chr(argument or 0))
    return ""


def _other_than(excluded: str) -> str:
    allowed = ("".join(each for each in alphabet if each not in excluded) for alphabet in _ALPHABETS)
    return next(filter(None, allowed), "é")
