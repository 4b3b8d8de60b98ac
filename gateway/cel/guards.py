"""Run-time tests that narrow a nullable or dyn term to the type that its use needs."""

from typing import Final

from gateway.cel import demand
from gateway.cel.errors import Refusal, fail, failure
from gateway.cel.runtime.values import KINDS
from gateway.cel.terms import Apply, Constant, Operation, Term, Variable
from gateway.cel.types import BOOL, DYN, STRING, TYPE, CelType, non_null

NOT_NULL: Final = Operation(
    "{0} if {0} is not None else {f}()", failure("a null was used as a value"), True, (demand.same,)
)
_CLASSES: Final = {kind: class_ for class_, kind in KINDS.items()}
_IS_NULL: Final = Operation("{0} is None", flows=(demand.shape,))
_NOT: Final = Operation("not {0}")


def mismatch(message: str, fix: str) -> Refusal:
    return Refusal("type-mismatch", message, fix)


def failed(message: str) -> Term:
    return Apply(DYN, Operation("{f}({0})", fail, fails=True), (Constant(STRING, message),))


def not_null(term: Term) -> Term:
    if not term.type.nullable or term.type.kind in ("null", "dyn"):
        return term
    return Apply(non_null(term.type), NOT_NULL, (term,))


def require(term: Term, wanted: CelType, role: str, fix: str) -> Term:
    """Return `term` as a value of the kind of `wanted`, whose parameters must be dyn."""
    if term.type.kind == wanted.kind:
        return not_null(term)
    if term.type.kind != "dyn":
        raise mismatch(f"{role} must be {wanted.kind}, not {term.type}", fix)
    test = Operation("{0} if type({0}) is {1} else {f}()", failure(f"{role} must be {wanted.kind}"), True)
    return Apply(wanted, test, (term, Constant(TYPE, _CLASSES[wanted.kind])))


def condition(term: Term) -> Term:
    return require(term, BOOL, "a condition", "compare it with something, as in x != '' or x > 0")


def regardless(term: Term, answer: bool) -> Term:
    """Return an answer that the types settle, while keeping any error in `term`."""
    if isinstance(term, Variable | Constant):
        return Constant(BOOL, answer)
    return Apply(BOOL, Operation(str(answer), flows=(demand.shape,)), (term,))


def is_null(term: Term) -> Term:
    return Apply(BOOL, _IS_NULL, (term,)) if term.type.may_be_null else regardless(term, False)


def negated(term: Term) -> Term:
    return Apply(BOOL, _NOT, (term,))
