"""Sorts on disk what does not come in source order, so that memory stays bounded."""

import pickle
import sqlite3
from collections.abc import Iterator
from itertools import count
from typing import Any

_BUFFERED_ROWS = 2000
_BUFFERED_BYTES = 4 * 2**20


class Spill:
    """A private temporary database. SQLite unlinks its file at once, so even a kill leaves nothing."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA temp_store=FILE"
        )
        self._numbers = count()

    def shelf(self) -> "Shelf":
        return Shelf(self._database, f"shelf{next(self._numbers)}")

    def close(self) -> None:
        self._database.close()


class Shelf:
    """Items filed under a group and a rank. Those of equal rank stay in the order of their adding."""

    def __init__(self, database: sqlite3.Connection, table: str) -> None:
        self._database = database
        self._table = table
        self._rows: list[tuple[int | bytes, int, bytes]] = []
        self._size = 0
        database.execute(f"CREATE TABLE {table} (grp, rank, item)")

    def add(self, group: int | bytes, rank: int, item: Any) -> None:
        packed = pickle.dumps(item)
        self._rows.append((group, rank, packed))
        self._size += len(packed)
        if len(self._rows) >= _BUFFERED_ROWS or self._size >= _BUFFERED_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._database.executemany(f"INSERT INTO {self._table} VALUES (?, ?, ?)", self._rows)
        self._rows, self._size = [], 0

    def _select(self, condition: str, *values: int) -> Iterator[tuple[Any, int, Any]]:
        self._flush()
        table = self._table
        self._database.execute(f"CREATE INDEX IF NOT EXISTS {table}_order ON {table} (grp, rank)")
        rows = self._database.execute(
            f"SELECT * FROM {table} WHERE {condition} ORDER BY grp, rank, rowid", values
        )
        return ((group, rank, pickle.loads(item)) for group, rank, item in rows)

    def everything(self) -> Iterator[tuple[Any, int, Any]]:
        return self._select("1")

    def group(self, group: int) -> Iterator[tuple[int, Any]]:
        return ((rank, item) for _, rank, item in self._select("grp = ?", group))

    def get(self, group: int, rank: int) -> Any:
        return next((item for _, _, item in self._select("grp = ? AND rank = ?", group, rank)), None)
