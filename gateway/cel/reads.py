"""Finds the parts of its variables that an expression uses, by passing demand from result to leaves."""

from collections import defaultdict
from itertools import zip_longest
from typing import Final

from gateway.cel.demand import ITEMS, SHAPE, WHOLE, Demand, Read, into_item, under, whole
from gateway.cel.terms import Apply, Bind, Binding, Choice, Field, Local, Logic, Loop, Term, Variable

# Each cel.bind over a recursive record can double the paths. Past this many, read the value whole.
_MAX_PATHS: Final = 2000


def find_reads(term: Term, demand: Demand = WHOLE) -> frozenset[Read]:
    """Return what it takes to compute the demanded parts of the result."""
    tracer = _Tracer()
    tracer.trace(term, demand)
    entire = {read.path for read in tracer.reads if read.whole}
    return frozenset(
        read
        for read in tracer.reads
        if not any(read.path[:length] in entire for length in range(len(read.path) + (not read.whole)))
    )


class _Tracer:
    def __init__(self) -> None:
        self.reads: set[Read] = set()
        self._locals: defaultdict[Binding, Demand] = defaultdict(frozenset)

    def trace(self, term: Term, demand: Demand) -> None:
        """An empty demand means that the term is evaluated and its value is never looked at."""
        if (demand and term.type.kind == "dyn") or len(demand) > _MAX_PATHS:
            demand = WHOLE
        match term:
            case Variable(path=path):
                self.reads |= under(demand or SHAPE, *path)
            case Local(binding=binding):
                self._locals[binding] |= demand
            case Field(record=record, name=name):
                self.trace(record, under(demand or SHAPE, name))
            case Apply(operation=operation, arguments=arguments):
                for argument, flow in zip_longest(arguments, operation.flows):
                    self.trace(argument, (flow or whole)(demand or SHAPE))
            case Logic(operands=operands):
                for operand in operands:
                    self.trace(operand, WHOLE)
            case Choice():
                self.trace(term.condition, WHOLE)
                self.trace(term.then, demand)
                self.trace(term.otherwise, demand)
            case Bind():
                self.trace(term.body, demand)
                self.trace(term.value, self._locals[term.binding])
            case Loop():
                self._trace_loop(term, demand)

    def _trace_loop(self, loop: Loop, demand: Demand) -> None:
        if loop.condition:
            self.trace(loop.condition, WHOLE)
        self.trace(loop.body, into_item(demand) if loop.kind in ("list", "map") else WHOLE)
        of_items = SHAPE | under(self._locals[loop.bindings[-1]], ITEMS)
        self.trace(loop.over, of_items if loop.over.type.kind == "list" else WHOLE)
