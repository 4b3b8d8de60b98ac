"""Compiles a contract, for one writer schema and version, into one function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import Any

from gateway.cel import Expression
from gateway.codegen import Block, Module, failure_site
from gateway.contract.document import Policy
from gateway.contract.model import Contract, Output, Rule, Version
from gateway.contract.places import Place
from gateway.pipeline.builder import Builder, demand_of
from gateway.pipeline.decoding import Decode, Decoding, drift, partial_decoder, tolerant_decoder
from gateway.pipeline.giveaways import emit_check, refusal_code, visible_text
from gateway.pipeline.keys import Keys
from gateway.pipeline.left_behind import LeftBehind
from gateway.pipeline.marks import applied_policies, carried_policies
from gateway.pipeline.outcome import Outcome, Route, Stage, Violation, rejection
from gateway.pipeline.outputs import json_checker, output_encoder, published_schema
from gateway.pipeline.protection import Protection
from gateway.pipeline.shortcut.pieces import NoShortcut, Shortcut
from gateway.pipeline.symbols import Composite, Local, Patched, Symbol
from gateway.schema.avro.reader import READ_ERRORS, compile_skipper, explain
from gateway.schema.codecs import require_readable
from gateway.schema.convert import Converters
from gateway.schema.demand import WHOLE, Demand
from gateway.schema.model import Schema
from gateway.schema.types import NULL, STRING, Record, accepts_null, join_path, without_null
from gateway.schema.values import ValueFault


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    output: Output
    # The bytes that go before each value: they name the output's schema, and its message.
    prefix: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class _State:
    """The record in one version."""

    value: Symbol
    # The variable that says whether the record got this far with no violation.
    valid: str
    # The policy of each leaf that was protected before it came.
    applied: Mapping[str, str]
    version: Version
    # The state that it was migrated from.
    before: "_State | None" = None


def compile_route(
    contract: Contract,
    version: Version,
    writer: Schema,
    targets: Sequence[Target],
    keys: Keys | None,
    *,
    splice: bool = True,
) -> Route:
    """Raises Mismatch if no record of the writer's schema can be read as this version.

    Here and below, a Protobuf writer has its message chosen, and `start` is past the message indexes.
    """
    require_readable(reader=version.schema, writer=writer)
    compiler = partial(_Compiler, contract, version, writer, targets, keys, splice=splice)
    route = compiler().compile()
    if splice and writer.format != "AVRO":
        with suppress(NoShortcut):
            return compiler(shortcut=partial(_shortcut, version.schema, writer, route)).compile()
    return route


def _shortcut(schema: Schema, writer: Schema, otherwise: Route, module: Module) -> Shortcut:
    if schema.format == "JSON":
        from gateway.pipeline.shortcut.json_text import JsonShortcut

        return JsonShortcut(module, otherwise, schema=schema)
    from gateway.pipeline.shortcut.protobuf_wire import ProtobufShortcut

    return ProtobufShortcut(module, otherwise, schema=schema, writer=writer)


def compile_reader(writer: Schema) -> Decode:
    """Return a function from bytes, and the payload's position, to their value. It raises ValueFault."""
    if writer.format != "AVRO":
        return tolerant_decoder(writer)
    builder = Builder(writer.type, splice=True)
    reading = builder.body.fork()
    builder.body.line(f"return {builder.input.code(WHOLE)}")
    builder.read_input(reading)
    route = builder.module.build("route")

    def read(data: bytes, start: int) -> Any:
        try:
            return route(data, start, None, None, 0)
        except READ_ERRORS as error:
            raise explain(error, len(data)) from None

    return read


def output_reader(output: Output) -> Decode:
    """Return a reader of what is written to the output. Protected JSON may break its version's limits."""
    schema = output.version.schema
    if schema.format != "JSON":
        return compile_reader(schema)
    from gateway.schema.jsonschema.codec import decoder

    return decoder(schema, output=published_schema(output))


def compile_condition(condition: Expression, version: Version, writer: Schema) -> Route:
    """Return a function that says whether a `when:` holds. It does not for an unreadable record."""
    if writer.format == "AVRO":
        builder = Builder(writer.type, splice=True)
    else:
        decode = partial_decoder(version.schema, demand_of(condition).part("message") or Demand())
        builder = Builder(version.type, splice=True, decode=decode)
    body = builder.body
    with body.nest("try:"):
        reading = body.fork()
        message = builder.convert(body, builder.input, version.type, "", Converters(narrowing=False))
        body.line(f"return ({builder.evaluate(body, condition, {'message': message})}) is True")
    with body.nest(f"except {builder.constant(READ_ERRORS)}:"):
        body.line("return False")
    builder.read_input(reading)
    return builder.module.build("route")


class _Compiler:
    """Each stage is a flat block behind a flag, so that long chains of versions do not nest."""

    def __init__(
        self,
        contract: Contract,
        version: Version,
        writer: Schema,
        targets: Sequence[Target],
        keys: Keys | None,
        *,
        splice: bool,
        shortcut: Callable[[Module], Shortcut] | None = None,
    ) -> None:
        self._contract = contract
        self._version = version
        self._writer = writer
        self._splice = splice
        self._targets = targets
        self._topics = tuple(target.output.topic for target in targets)
        self._keys = keys
        if writer.format == "AVRO":
            self._decoding, builder = None, Builder(writer.type, splice=splice)
        elif shortcut:
            self._decoding, builder = None, Builder(version.type, splice=splice, shortcut=shortcut)
        else:
            self._decoding = Decoding(contract, version, writer, self._topics)
            parser = self._decoding.parser if splice else None
            builder = Builder(version.type, splice=splice, decode=self._decoding.decode, parser=parser)
        self._builder = builder
        self._constant = builder.constant
        self._skipper = cache(lambda: compile_skipper(builder.input.type))
        self._body = body = builder.body
        with body.nest("try:"):
            self._reading = body.fork()
        if builder.shortcut:
            builder.shortcut.leave_in_doubt(body)
        else:
            errors = self._constant(ValueFault if self._decoding else READ_ERRORS)
            with body.nest(f"except {errors} as error:"):
                body.line(f"return {self._constant(self._unreadable)}(error, data, start)")
        if contract.protects:
            body.line(f"visible = {self._constant(visible_text)}(key, headers)")
        # Protected input values are computed here, once for all outputs.
        self._shared_block = body.fork()
        self._shared: dict[tuple[object, Policy, tuple[str, ...]], tuple[Symbol, str]] = {}

    def _unreadable(self, error: Exception, data: bytes, start: int) -> Outcome:
        if self._decoding and isinstance(error, ValueFault):
            self._decoding.noted.clear()
            return rejection("decode", error.rule, error.message, error.field, self._topics)
        fault = explain(error, len(data))
        rule, message, field = fault.rule, fault.message, fault.field
        if rule == "truncated":
            # The route notices a cut some fields late, so read again to name the right one.
            try:
                self._skipper()(data, start)
            except ValueFault as exact:
                # Kept in a variable, it would form a cycle with this frame and hold the whole batch.
                message, field = (exact.message, exact.field) if exact.rule == rule else (message, field)
        return rejection("decode", rule, message, field, self._topics)

    def compile(self) -> Route:
        body, version, resolution = self._body, self._version, Converters(narrowing=False)
        with self._stage(self._find_drift(resolution), "decode", self._topics) as valid:
            value = self._builder.convert(body, self._builder.input, version.type, "", resolution)
        applied = applied_policies(version, self._writer, chained=self._contract.chained)
        states = {version.number: _State(value=value, valid=valid, applied=applied, version=version)}
        self._check_rules(version, states[version.number], self._topics)

        numbers = list(self._contract.versions)
        at = numbers.index(version.number)
        for chain in (numbers[at:], numbers[at::-1]):
            for position, (old, new) in enumerate(pairwise(chain), 1):
                topics = tuple(
                    t.output.topic for t in self._targets if t.output.version.number in chain[position:]
                )
                if not topics or not (state := self._migrate(states[old], old, new, topics)):
                    break
                states[new] = state

        results = [self._write(target, states.get(target.output.version.number)) for target in self._targets]
        body.line(f"return found, {', '.join(results)}")
        self._builder.read_input(self._reading)
        return self._builder.module.build("route")

    def _find_drift(self, resolution: Converters) -> str:
        """Start the list of violations, and return an expression for whether the record goes on."""
        policy = self._contract.undeclared
        if decoding := self._decoding:
            take, noted = self._constant(decoding.take_drift), self._constant(decoding.noted)
            self._body.line(f"found = {take}() if {noted} else ()")
        else:
            paths = resolution.undeclared(self._builder.input.type, self._version.type)
            found = drift(paths, "drop" if policy == "keep" else policy, self._topics)
            self._body.line(f"found = {self._constant(found)}")
        return "not found" if policy == "reject" else "True"

    @contextmanager
    def _stage(self, condition: str, stage: Stage, topics: tuple[str, ...]) -> Iterator[str]:
        """Run the `with` body's statements if `condition` holds. Yields the flag that says they passed."""

        def violation(fault: ValueFault) -> tuple[Violation]:
            # An expression does not know which field it is mapped to, but its line does.
            field = fault.field or failure_site(fault)[0][0]
            found: tuple[Violation] = rejection(stage, fault.rule, fault.message, field, topics)[0]
            return found

        body, passed = self._body, self._builder.module.name("valid")
        body.line(f"{passed} = False")
        with body.nest(f"if {condition}:"):
            with body.nest("try:"):
                yield passed
                body.line(f"{passed} = True")
            with body.nest(f"except {self._constant(ValueFault)} as fault:"):
                body.line(f"found += {self._constant(violation)}(fault)")

    def _migrate(self, state: _State, old: int, new: int, topics: tuple[str, ...]) -> _State | None:
        versions, body = self._contract.versions, self._body
        stage: Stage = "upgrade" if new > old else "downgrade"
        migration = versions[new].upgrade if new > old else versions[old].downgrade
        if migration is None:
            message = f"version {old} has no downgrade to version {new}"
            violation = Violation(stage=stage, rule="no-downgrade", field="", message=message, outputs=topics)
            body.line(f"if {state.valid}: found += {self._constant((violation,))}")
            return None
        with self._stage(state.valid, stage, topics) as valid:
            value = self._builder.migrate(
                body, migration.step, versions[new].type, "", {"message": state.value}
            )
            if check := json_checker(versions[new].schema):
                # The type does not hold a value to the schema's limits, and protection would hide a breach.
                body.line(f"{self._constant(check)}({value.code(WHOLE)})")
        applied = carried_policies(state.applied, migration, versions[old], versions[new])
        migrated = _State(value=value, valid=valid, applied=applied, version=versions[new], before=state)
        self._check_rules(versions[new], migrated, topics)
        return migrated

    def _check_rules(self, version: Version, state: _State, topics: tuple[str, ...]) -> None:
        body = self._body
        with body.nest(f"if {state.valid}:"):
            for rule in version.rules:
                report = self._constant(_rule_reporter(rule, topics))
                invalidate = f"; {state.valid} = False" if rule.blocks else ""
                with body.nest("try:"):
                    holds = self._builder.evaluate(body, rule.expression, {"message": state.value})
                    is_bool = rule.expression.type.kind == "bool"
                    fails = f"not ({holds})" if is_bool else f"({holds}) is not True"
                    body.line(f"if {fails}: found += {report}(None){invalidate}")
                with body.nest(f"except {self._constant(ValueFault)} as fault:"):
                    body.line(f"found += {report}(fault){invalidate}")

    def _write(self, target: Target, state: _State | None) -> str:
        if state is None:
            return "None"
        output, result = target.output, self._builder.module.name("encoded")
        self._body.line(f"{result} = None")
        is_avro = output.version.schema.format == "AVRO"
        with self._stage(state.valid, "protect", (output.topic,)) as protected:
            protection = Protection(output, self._keys, state.applied)
            value = self._protect(state.value, Place(output.version.type), protection, output)
            while self._contract.protects and (old := state.before):
                left = LeftBehind(output, old.version, state.version, old.applied)
                left.emit(self._body, old.value, Place(old.version.type))
                state = old
            if is_avro:
                self._body.line(f"{result} = {self._builder.encode(value, target.prefix)}")
        if (shortcut := self._builder.shortcut) and shortcut.writes(output.version.schema):
            with self._body.nest(f"if {protected}:"):
                with self._body.nest("try:"):
                    written = shortcut.write(self._body, value, output.version.schema, target.prefix)
                    self._body.line(f"{result} = {written}")
                shortcut.leave_in_doubt(self._body)
        elif not is_avro:
            with self._stage(protected, "encode", (output.topic,)):
                self._body.line(f"{result} = {self._constant(target.prefix)} + {self._encode(value, output)}")
        return result

    def _encode(self, value: Symbol, output: Output) -> str:
        if self._splice and output.version.schema.format == "PROTOBUF":
            from gateway.pipeline.protobuf_splice import write_message

            source = self._version.schema if self._builder.parser else None
            alone = sum(each.output.version.schema is source for each in self._targets) == 1
            if written := write_message(self._body, value, output.version.schema, source, alone=alone):
                return written
        return f"{self._constant(output_encoder(self._contract, output))}({value.code(WHOLE)})"

    def _protect(self, value: Symbol, place: Place, protection: Protection, output: Output) -> Symbol:
        if not protection.changes(place):
            return value
        body, module, policy = self._body, self._builder.module, protection.policy(place)
        is_avro = output.version.schema.format == "AVRO"
        if not is_avro and policy != "redact":
            value = value.if_never_null
            place = place if accepts_null(value.type) else place.as_type(without_null(place.type))
        type_ = place.type
        if isinstance(type_, Record) and value.has_own_fields and policy != "redact":
            below = zip(type_.fields, place.inner(), strict=True)
            fields = {
                name: self._protect(value.field(name), inner, protection, output) for name, inner in below
            }
            return Composite(module, type_, fields, value.nulls)
        if isinstance(type_, Record) and not is_avro and policy != "redact":
            below = zip(type_.fields, place.inner(), strict=True)
            changed = {
                name: self._protect(value.field(name), inner, protection, output)
                for name, inner in below
                if protection.changes(inner)
            }
            return Patched(value, changed)
        if type_ == STRING:
            clear = value.code(WHOLE)
            protected, suspect = self._protect_text(value, place, protection, output)
            seen = f"[({clear}, {self._constant(place.path)})]"
            body.line(f"if {suspect}: {refusal_code(module, seen, output)}")
            return protected
        hidden = self._shared_block.assign("[]")
        result = self._hide(body, value, place, protection, hidden, splice=is_avro)
        emit_check(body, hidden, output)
        return result

    def _hide(
        self, block: Block, value: Symbol, place: Place, protection: Protection, hidden: str, *, splice: bool
    ) -> Symbol:
        """Return the protected value. Its clear parts are added to the list `hidden`."""
        if not protection.changes(place):
            return value
        type_, loops = place.type, self._builder.loops
        if splice and protection.policy(place) != "redact":
            hide = partial(self._hide, protection=protection, hidden=hidden, splice=True)
            if isinstance(type_, Record) and value.has_own_fields:
                below = zip(type_.fields, place.inner(), strict=True)
                return Composite(block.module, type_, {n: hide(block, value.field(n), at) for n, at in below})
            if items := loops.within(value) or loops.over(block, value):
                inner = next(each for each in place.inner() if each.type != NULL)
                return items.holding(hide(items.body, items.item, inner), type_)
        clear = value.code(WHOLE)
        call = f"{self._constant(protection.protector(place))}({clear}, {hidden})"
        if type_ == STRING:
            block.line(f"{hidden}.append(({clear}, {self._constant(place.path)}))")
            call = self._transformed(clear, place, protection)
        return Local(block.module, type_, block.assign(call))

    def _transformed(self, text: str, place: Place, protection: Protection) -> str:
        return f"{self._constant(protection.transform(protection.policy(place), STRING, place.tags))}({text})"

    def _protect_text(
        self, value: Symbol, place: Place, protection: Protection, output: Output
    ) -> tuple[Symbol, str]:
        """Return the protected text, and a flag for whether the key or headers may hold the clear one."""
        origin = value.wire if value.wire and value.wire.type == STRING else value.origin
        policy = protection.policy(place)
        use = origin, policy, output.key_tags(place.tags)
        if origin is not None and (shared := self._shared.get(use)):
            return shared
        block: Block = self._body if origin is None else self._shared_block
        clear = value.code(WHOLE)
        text = block.assign(self._transformed(clear, place, protection))
        any_avro = any(each.output.version.schema.format == "AVRO" for each in self._targets)
        encoded = block.assign(self._builder.encode_value(STRING, text)) if any_avro else None
        result = Local(block.module, STRING, text, encoded), block.assign(f"{clear} in visible")
        result[0].needs_no_escape = policy == "hash" or (policy == "mask" and value.unviewed.needs_no_escape)
        self._shared[use] = result
        return result


def _rule_reporter(rule: Rule, topics: tuple[str, ...]) -> Callable[[ValueFault | None], tuple[Violation]]:
    paths = set()
    for read in rule.expression.reads:
        path = ""
        for step in read.path[1:] if read.path[0] == "message" else ("$" + read.path[0],):
            path = join_path(path, step)
        paths.add(path)
    deepest = (
        path for path in paths if not any(other.startswith((path + ".", path + "[")) for other in paths)
    )
    field = ", ".join(sorted(filter(None, deepest)))

    def violation(message: str) -> tuple[Violation]:
        outputs = topics if rule.blocks else ()
        return (
            Violation(
                stage="rules",
                rule=rule.name,
                field=field,
                message=message,
                outputs=outputs,
                blocks=rule.blocks,
            ),
        )

    failed = violation(rule.doc or f"expected {' '.join(rule.expression.source.split())}")
    return lambda fault: violation(f"could not be evaluated: {fault.message}") if fault else failed
