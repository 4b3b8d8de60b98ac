"""Which parts of a value anything looks at. A reader checks the rest and builds nothing for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Demand:
    """With no parts and not `whole`, only the shape is wanted: null or not, and a list's length."""

    whole: bool = False
    parts: dict[str, Demand] = field(default_factory=dict)

    def part(self, step: str) -> Demand | None:
        """The demand on a field, or with `[]` on the items."""
        return WHOLE if self.whole else self.parts.get(step)

    def add(self, path: Iterable[str], *, whole: bool) -> None:
        node = self
        for step in path:
            node = node.parts.setdefault(step, Demand())
        node.whole |= whole

    def include(self, other: Demand) -> None:
        self.whole |= other.whole
        for step, part in other.parts.items():
            self.parts.setdefault(step, Demand()).include(part)


WHOLE = Demand(whole=True)
