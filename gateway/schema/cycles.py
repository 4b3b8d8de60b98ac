"""Finds the records that can hold themselves, in time linear in the schema however many are asked about."""

from collections.abc import Iterator

from gateway.schema.types import Record, Type, children


def _records_within(type_: Type) -> Iterator[Record]:
    for inner in children(type_):
        if isinstance(inner, Record):
            yield inner
        else:
            yield from _records_within(inner)


class Cycles:
    def __init__(self) -> None:
        self._cyclic: dict[Record, bool] = {}

    def holds_itself(self, record: Record) -> bool:
        if record not in self._cyclic:
            self._search(record)
        return self._cyclic[record]

    def _search(self, root: Record) -> None:
        """Gabow's path-based search for strong components, with a stack that long chains cannot exhaust."""
        undecided, positions, starts = [root], {root: 0}, [0]
        path = [(root, _records_within(root))]
        while path:
            record, remaining = path[-1]
            inner = next((each for each in remaining if each not in self._cyclic), None)
            if inner is None:
                path.pop()
                if starts[-1] == positions[record]:
                    component = undecided[starts.pop() :]
                    del undecided[positions[record] :]
                    cyclic = len(component) > 1 or record in _records_within(record)
                    self._cyclic.update(dict.fromkeys(component, cyclic))
            elif inner in positions:
                while starts[-1] > positions[inner]:
                    starts.pop()
            else:
                positions[inner] = len(undecided)
                starts.append(len(undecided))
                undecided.append(inner)
                path.append((inner, _records_within(inner)))
