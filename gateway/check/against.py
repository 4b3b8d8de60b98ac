"""From `--against` to a baseline."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.check.baseline import Baseline, BaselineUnavailable
from gateway.check.changes import FolderBaseline
from gateway.check.git import GitBaseline, Repository


class BadBaselineName(Exception):
    """The option is ambiguous or malformed."""


@contextmanager
def open_baseline(against: str, checked: Path) -> Iterator[Baseline]:
    """Raises BadBaselineName or BaselineUnavailable."""
    if "://" in against:
        with TemporaryDirectory() as cache:
            yield _registry(against, Path(cache))
    elif os.path.exists(against):  # noqa: PTH110  A ref can be too long for a file name, and Path would raise.
        with suppress(BaselineUnavailable):
            if Repository(checked).commit(against):
                raise BadBaselineName(
                    f"{against} is a folder and a git ref: write ./{against} or {against}~0"
                )
        yield FolderBaseline(Path(against), checked=checked)
    else:
        with closing(Repository(checked)) as repository:
            yield GitBaseline(repository, against, checked=checked)


def _registry(url: str, empty_cache: Path) -> Baseline:
    """An answer kept from an earlier run could pass a change that the registry refuses today."""
    from gateway.check.registry import RegistryBaseline
    from gateway.registry.connect import open_external

    try:
        return RegistryBaseline(open_external(url, empty_cache))
    except ValueError as error:
        raise BadBaselineName(str(error)) from None
