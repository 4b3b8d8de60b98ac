"""The last answers of another registry, kept on disk for its outages."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any, TypeVar

import structlog
from pydantic import TypeAdapter

CACHE_FORMAT = 1

log = structlog.get_logger()
T = TypeVar("T")


class DiskCache:
    """A file for each answer. A disk that fails costs the cache and nothing else."""

    def __init__(self, folder: Path, registry_url: str) -> None:
        # IDs mean nothing outside their registry.
        self._folder = folder / f"v{CACHE_FORMAT}" / _digest(registry_url)

    def load(self, key: list[str], expected: type[T]) -> T | None:
        try:
            return TypeAdapter(expected).validate_json(self._path(key).read_bytes())
        except (OSError, ValueError):
            return None

    def store(self, key: list[str], answer: Any) -> None:
        """Keep an answer or, given None, forget it."""
        try:
            if answer is None:
                self._path(key).unlink(missing_ok=True)
                return
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder) as staging:
                draft = Path(staging, "answer")
                draft.write_bytes(TypeAdapter(type(answer)).dump_json(answer))
                draft.replace(self._path(key))
        except OSError as error:
            log.warning("registry_cache_not_written", folder=str(self._folder), reason=error.strerror)

    def _path(self, key: list[str]) -> Path:
        return self._folder / f"{_digest(json.dumps(key))}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
