"""A progress bar for commands that read whole topics."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_STEPS = 1000


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the work done and the total. It draws only on a terminal's stderr."""
    with click.progressbar(
        length=_STEPS, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:

        def show(done: int, total: int) -> None:
            if (steps := min(done * _STEPS // max(total, 1), _STEPS) - bar.pos) > 0:
                bar.update(steps)

        yield show
