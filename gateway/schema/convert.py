"""Converts values between two known types: Avro's schema resolution, and a migration's copies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias

from gateway.schema.fit import Fitters, at_field, has_no_unit, keep_undeclared, kind_of, takes
from gateway.schema.logical import Convert, from_wire, to_wire
from gateway.schema.matching import PROMOTIONS, matching_branch, matching_field, names_match
from gateway.schema.types import (
    INT,
    JSON,
    LONG,
    NO_DEFAULT,
    NULL,
    Array,
    Enum,
    Field,
    Fixed,
    Map,
    Named,
    Record,
    Scalar,
    Type,
    Union,
    describe,
    join_path,
    logical_name,
    reachable,
    without_null,
)
from gateway.schema.values import NULLS, UNDECLARED, Branch, ValueFault, bare, is_absent, is_null

Carry: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]]


class Mismatch(ValueFault):
    """No value of one type can become a value of the other."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__("schema-mismatch", message, field)


def same_encoding(source: Type, target: Type, *, names: bool = False) -> bool:
    """Whether the bytes of any `source` value are those of the same value as a `target`.

    Names of types count if `names`, and always where they tell a union's branches apart.
    """
    seen: set[tuple[Type, Type, bool]] = set()
    pending = [(source, target, names)]
    while pending:
        old, new, strict = pair = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if strict and isinstance(old, Named) and isinstance(new, Named) and old.name != new.name:
            return False
        if isinstance(old, Record) and isinstance(new, Record) and _same_fields(old, new):
            pending += [(old.fields[name].type, member.type, names) for name, member in new.fields.items()]
        elif isinstance(old, Array | Map) and isinstance(new, Array | Map) and type(old) is type(new):
            pending.append((old.items, new.items, names))
        elif isinstance(old, Union) and isinstance(new, Union) and len(old.branches) == len(new.branches):
            strict = names or old.optional_of is None
            pending += [(a, b, strict) for a, b in zip(old.branches, new.branches, strict=True)]
        elif not _same_leaf_encoding(old, new):
            return False
    return True


def _same_fields(old: Record, new: Record) -> bool:
    if list(old.fields) != list(new.fields) or (old.open and not new.open):
        return False
    # Only "either" has a list of explicit nulls, and a field that is always absent needs no entry in it.
    return all(
        (member.none_means == "either") == (new.fields[name].none_means == "either")
        for name, member in old.fields.items()
        if member.none_means != "absent"
    )


def carrier(source: Record, target: Record, copies: Sequence[tuple[Field, Field]]) -> Carry | None:
    """Return what takes a JSON record's nulls and undeclared properties over to the record built from it."""
    either = [(origin, member.name) for origin, member in copies if member.none_means == "either"]
    keeps = source.open and target.is_json
    if not either and not keeps:
        return None

    def carry(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        if nulls := [name for origin, name in either if is_null(new[name]) and not is_absent(old, origin)]:
            new[NULLS] = nulls
        if keeps and UNDECLARED in old:
            new[UNDECLARED] = keep_undeclared(old[UNDECLARED], target)
        return new

    return carry


def _same_leaf_encoding(old: Type, new: Type) -> bool:
    if isinstance(old, Enum) and isinstance(new, Enum):
        return old.symbols == new.symbols[: len(old.symbols)]
    if isinstance(old, Fixed) and isinstance(new, Fixed):
        return (old.size, old.logical) == (new.size, new.logical)
    return isinstance(old, Scalar) and (old == new or (old, new) == (INT, LONG))


def _unchanged(value: Any) -> Any:
    return value


class Converters:
    """Makes a function for each pair of types, or None where a value needs no change.

    Schema resolution follows Avro's rules. A migration is `narrowing`: it may also rename types and
    narrow values. Either way, a value that would not come through exactly raises ValueFault.
    """

    def __init__(self, *, narrowing: bool) -> None:
        self.narrowing = narrowing
        self._records: dict[tuple[Record, Record], Convert] = {}
        self._mismatches: dict[tuple[Record, Record], Mismatch] = {}

    def converter(self, source: Type, target: Type, path: str) -> Convert | None:
        """Raises Mismatch if the types have no value in common."""
        if same_encoding(source, target, names=not self.narrowing):
            return None
        if JSON in (without_null(source), without_null(target)):
            return self._untyped(source, target, path)
        if isinstance(source, Union) or isinstance(target, Union):
            return self._union(source, target, path)
        if isinstance(source, Record) and isinstance(target, Record):
            convert = self._records.get((source, target)) or self._record(source, target)
            if mismatch := self._mismatches.get((source, target)):
                raise Mismatch(mismatch.message, join_path(path, mismatch.field))
            return at_field(path, convert)
        if (
            isinstance(source, Array | Map)
            and isinstance(target, Array | Map)
            and type(source) is type(target)
        ):
            item = self.converter(source.items, target.items, join_path(path, "[]"))
            if item is None:
                return None
            if isinstance(source, Map):
                return lambda value: {key: item(each) for key, each in value.items()}
            return lambda value: [item(each) for each in value]
        if isinstance(source, Scalar | Fixed | Enum) and isinstance(target, Scalar | Fixed | Enum):
            return self._leaf(source, target, path)
        raise _mismatch(source, target, path)

    def fields(self, source: Record, target: Record, path: str) -> Iterator[tuple[Field | None, Field]]:
        """Pair each target field with its source, or with None where it takes its default."""
        if not self.narrowing and not names_match(writer=source, reader=target):
            raise _mismatch(source, target, path)
        for member in target.fields.values():
            origin = matching_field(source, member)
            if origin is None and member.default is NO_DEFAULT:
                raise Mismatch("the field is missing and has no default", join_path(path, member.name))
            yield origin, member

    def routes(self, source: Type, target: Type) -> Iterator[tuple[Type, int | None]]:
        """Pair each branch of the source with the index of the target's branch that takes it, if any."""
        sources, targets = branches_of(source), branches_of(target)
        by_name = {(type(each), each.name): i for i, each in enumerate(targets) if isinstance(each, Named)}
        for branch in sources:
            index = by_name.get((type(branch), branch.name)) if isinstance(branch, Named) else None
            if index is None:
                index = matching_branch(branch, Union(targets))
            # Among several branches only the name tells a record's meaning: a Refund is no Charge.
            unambiguous = not isinstance(branch, Record) or not isinstance(without_null(source), Union)
            if index is None and self.narrowing and branch != NULL and unambiguous:
                fitting = [i for i, other in enumerate(targets) if takes(other, kind_of(branch))]
                index = fitting[0] if len(fitting) == 1 else None
            yield branch, index

    def undeclared(self, source: Type, target: Type, path: str = "") -> Iterator[str]:
        """Yield the paths of the source's fields that the target has no place for."""
        seen: set[tuple[Type, Type]] = set()
        pending = [(source, target, path)]
        while pending:
            old, new, where = pending.pop()
            if (old, new) in seen:
                continue
            seen.add((old, new))
            if isinstance(old, Union) or isinstance(new, Union):
                targets = branches_of(new)
                pending += [(b, targets[i], where) for b, i in self.routes(old, new) if i is not None]
            elif isinstance(old, Array | Map) and isinstance(new, Array | Map):
                pending.append((old.items, new.items, join_path(where, "[]")))
            elif isinstance(old, Record) and isinstance(new, Record):
                read = {matching_field(old, member): member for member in new.fields.values()}
                for name, member in old.fields.items():
                    if member in read:
                        pending.append((member.type, read[member].type, join_path(where, name)))
                    else:
                        yield join_path(where, name)

    def _untyped(self, source: Type, target: Type, path: str) -> Convert:
        """As untyped JSON a record would lose which fields were absent, and bytes or a time their meaning."""
        leaves = (
            each for each in reachable(source) if not isinstance(each, Union) and each not in (NULL, JSON)
        )
        if not self.narrowing or any(
            isinstance(each, Record) or not takes(JSON, kind_of(each)) for each in leaves
        ):
            raise _mismatch(source, target, path)
        fit = Fitters().fitter(target, path)
        return lambda value: fit(bare(value))

    def _record(self, source: Record, target: Record) -> Convert:
        """Made once, with paths from the record itself: the ways to reach a type can be exponential."""
        steps: list[tuple[str, str | None, Convert | None, Any]] = []

        mismatch = carry = None

        def convert_record(value: Any) -> Any:
            # A record inside this one can hold this function from before the mismatch was found.
            if mismatch:
                raise Mismatch(mismatch.message, mismatch.field)
            built = {}
            for name, origin, convert, default in steps:
                if origin is None:
                    built[name] = default
                else:
                    built[name] = convert(value[origin]) if convert else value[origin]
            return carry(value, built) if carry else built

        self._records[source, target] = convert_record
        try:
            pairs = list(self.fields(source, target, ""))
            carry = carrier(source, target, [(origin, member) for origin, member in pairs if origin])
            for origin, member in pairs:
                convert = self.converter(origin.type, member.type, member.name) if origin else None
                steps.append((member.name, origin.name if origin else None, convert, member.default))
        except Mismatch as found:
            mismatch = self._mismatches[source, target] = found
        return convert_record

    def _union(self, source: Type, target: Type, path: str) -> Convert:
        converters, mismatches = [], []
        for branch, index in self.routes(source, target):
            try:
                converters.append(self._branch(branch, target, index, path))
            except Mismatch as mismatch:
                # A migration's own types are known in advance, so a broken pair of them is refused now.
                if self.narrowing and index is not None:
                    raise
                mismatches.append((branch, mismatch))
                converters.append(_failing(mismatch))
        failed = {branch for branch, _ in mismatches}
        if mismatches and all(b in failed or (self.narrowing and b == NULL) for b in branches_of(source)):
            raise next((m for branch, m in mismatches if branch != NULL), mismatches[0][1])
        if not isinstance(source, Union):
            return converters[0]
        if source.optional_of is None:
            return lambda value: converters[value.index](value.value)
        absent, present = converters if source.branches[0] == NULL else converters[::-1]
        return lambda value: absent(None) if value is None else present(value)

    def _branch(self, branch: Type, target: Type, index: int | None, path: str) -> Convert:
        if index is None:
            raise _mismatch(branch, target, path)
        convert = self.converter(branch, branches_of(target)[index], path) or _unchanged
        if isinstance(target, Union) and target.optional_of is None:
            return lambda value: Branch(index, convert(value))
        return convert

    def _leaf(
        self, source: Scalar | Fixed | Enum, target: Scalar | Fixed | Enum, path: str
    ) -> Convert | None:
        if isinstance(source, Enum) and target == Scalar("string") and self.narrowing:
            return None
        meanings = logical_name(source), logical_name(target)
        zones = {name.startswith("local-") for name in meanings if "timestamp" in name}
        if len(zones) > 1:
            raise Mismatch("a local timestamp is not an instant: its time zone is unknown", path)
        kinds = {kind_of(source), kind_of(target)}
        if kinds & {"int", "double"} and (has_no_unit(source) or has_no_unit(target)):
            raise Mismatch(
                "a number names no unit of time, as fromEpochMillis(n) or t.toEpochMillis() do", path
            )
        stored_alike = _stored_alike(source, target)
        if not (stored_alike or self.narrowing):
            raise _mismatch(source, target, path)
        fit = Fitters().fitter(target, "")
        if isinstance(source, Enum) and isinstance(target, Enum) and target.default and not self.narrowing:
            symbols, default = frozenset(target.symbols), target.default
            return lambda symbol: symbol if symbol in symbols else default
        # A UUID in a fixed is its 16 bytes, and not the bytes of its text.
        raw_uuid = isinstance(source, Fixed) and stored_alike and kinds == {"string", "bytes"}
        if (source, target) == (LONG, INT):
            refuse = at_field(path, fit)
            return lambda number: number if -(2**31) <= number < 2**31 else refuse(number)
        if takes(target, kind_of(source)) and not raw_uuid:
            return at_field(path, fit)
        # Avro lets text be read as bytes, but a decimal's bytes are not its digits.
        unrelated = all(meanings) or not stored_alike or kinds == {"string", "decimal"}
        # JSON's `number` has this type, and bytes of Avro's making would mean nothing to its readers.
        unrelated |= self.narrowing and "big-decimal" in meanings
        # Nor is Protobuf's unsigned number, or a JSON date, ever stored as bytes.
        unrelated |= "uint64" in (describe(source), describe(target))
        unrelated |= has_no_unit(target) and "string" not in kinds
        if unrelated or isinstance(source, Enum) or isinstance(target, Enum):
            raise _mismatch(source, target, path)
        # Only one side has a logical type, so the stored value is what they share.
        reinterpret = to_wire(source) or from_wire(target) or _unchanged
        return at_field(path, lambda value: fit(reinterpret(value)))


def branches_of(type_: Type) -> tuple[Type, ...]:
    return type_.branches if isinstance(type_, Union) else (type_,)


def _stored_alike(source: Scalar | Fixed | Enum, target: Scalar | Fixed | Enum) -> bool:
    if isinstance(source, Scalar) or isinstance(target, Scalar):
        both = isinstance(source, Scalar) and isinstance(target, Scalar)
        kind = getattr(source, "kind", "")
        return both and getattr(target, "kind", "") in (kind, *PROMOTIONS.get(kind, ()))
    same_size = getattr(source, "size", None) == getattr(target, "size", None)
    return same_size and names_match(writer=source, reader=target)


def _mismatch(source: Type, target: Type, path: str) -> Mismatch:
    return Mismatch(f"{describe(source)} does not fit {describe(target)}", path)


def _failing(mismatch: Mismatch) -> Convert:
    def fail(_value: Any) -> NoReturn:
        raise Mismatch(mismatch.message, mismatch.field)

    return fail
