"""The Faust codec for contract topics. It is a Faust schema, because a framing can use a record's headers."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import faust
import structlog
from faust.exceptions import ValueDecodeError
from faust.topics import Topic
from faust.types import AppT, FutureMessage, Message

from gateway.api.checking import NaturalJudge
from gateway.api.contract import InvalidRecord
from gateway.api.wire import Frame, TopicDecoder, misleads_readers, source_frame
from gateway.contract.model import Contract, Output
from gateway.pipeline.ciphertext import Keyring
from gateway.pipeline.framing import SOURCE_HEADER, last_header, names_value_schema
from gateway.pipeline.outcome import Headers
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.schema.identifiers import SchemaId
from gateway.schema.model import Schema, SchemaError
from gateway.schema.natural import natural_speller
from gateway.schema.values import ValueFault
from gateway.stream.schemas import ContractSchemas

_RETRY_S = 1.0

log = structlog.get_logger()
T = TypeVar("T")


class _NotFetched(Exception):
    """Its argument is a schema's ID. Asking for it here would block the event loop."""


class ContractCodec(faust.Schema):  # type: ignore[type-arg]
    """Values are dicts, and None is a tombstone. Keys stay bytes, since their bytes choose the partition."""

    def __init__(
        self,
        contract: Contract,
        output: Output | None,
        registry: Callable[[], Registry],
        keyring: Keyring | None,
    ) -> None:
        super().__init__(key_serializer="raw", value_serializer="raw")
        self.keyring = keyring
        self._contract, self._output, self._registry = contract, output, registry
        self._answers: dict[SchemaId, Schema | SchemaError | None] = {}
        self._decoder = TopicDecoder(contract, output, self._answered, natural_speller, resolve=True)
        self._judge = NaturalJudge(contract)
        self._frames: dict[Schema, Frame] = {}

    def compile(self, app: AppT, **handlers: Any) -> Any:
        decode = super().compile(app, **handlers)

        async def decode_when_known(message: Message, **options: Any) -> Any:
            try:
                while True:
                    try:
                        return await decode(message, **options)
                    except _NotFetched as missing:
                        self._answers[missing.args[0]] = await _patiently(
                            self._fetch, missing.args[0], message
                        )
            finally:
                # The decoder keeps the schemas. "No such schema" only holds for the record that asked.
                self._answers.clear()
                self._decoder.pipeline.forget_unknown_schemas()

        return decode_when_known

    def _fetch(self, identifier: SchemaId, message: Message) -> Schema | SchemaError | None:
        try:
            schema = ContractSchemas(self._contract, self._registry(), None).find(identifier)
        except SchemaError as error:
            return error
        if schema is None and self._output and last_header(_pairs(message.headers), SOURCE_HEADER):
            # Taken for a bad record, it would be skipped, and so would every other.
            raise RegistryUnavailable("it lacks a schema that the gateway wrote with: is it the gateway's?")
        return schema

    def _answered(self, identifier: SchemaId) -> Schema | None:
        if identifier not in self._answers:
            raise _NotFetched(identifier)
        if isinstance(answer := self._answers[identifier], SchemaError):
            raise answer
        return answer

    def loads_value(self, app: AppT, message: Message, **_faust: Any) -> Any:
        if message.value is None:
            return None
        try:
            timestamp = round((message.timestamp or 0) * 1000)
            _, value = self._decoder.decode(message.value, message.key, _pairs(message.headers), timestamp)
        except ValueFault as fault:
            field = f" ({fault.field})" if fault.field else ""
            place = f"{message.topic}/{message.partition}/{message.offset}"
            raise ValueDecodeError(f"{place}: {fault.rule}{field}: {fault.message}") from None
        return self.keyring.reveal(value) if self.keyring else value

    def dumps_value(self, app: AppT, value: Any, **_faust: Any) -> Any:
        """Reached only by a way of sending that passes `encode` by, and so would not check the record."""
        raise TypeError("send through the topic that Contracts.topic() returned")

    async def prepare(self) -> None:
        """Get the ID of each version's schema, so that `encode` need not wait for the registry."""
        self._require_source()
        if not self._frames:
            self._frames = await _patiently(self._register)

    def _register(self) -> dict[Schema, Frame]:
        contract = self._contract
        schemas = [each.schema for version in contract.versions.values() for each in version.by_event]
        return {each: source_frame(contract, self._registry(), each) for each in schemas}

    def _require_source(self) -> None:
        if self._output:
            raise TypeError(f"only the gateway writes {self._output.topic}: send to {self._contract.source}")

    def encode(
        self, value: Any, key: bytes | None, headers: Headers, timestamp: int
    ) -> tuple[bytes | None, Headers]:
        """Raises InvalidRecord. A header that names another schema would override the new frame."""
        self._require_source()
        headers = [each for each in headers if not names_value_schema(each[0])]
        if value is None:
            return None, headers
        if not self._frames:
            raise RuntimeError("the first record needs the registry, so it takes `await topic.send(...)`")
        verdict = self._judge.check_record(
            value, version=None, event=None, key=key, headers=headers, timestamp=timestamp
        )
        if verdict.violations or verdict.sent is None:
            raise InvalidRecord(verdict.violations)
        writer, payload = verdict.sent
        if cause := misleads_readers(self._contract, writer):
            raise InvalidRecord(self._judge.refuse(ValueFault("wrong-version", cause)).violations)
        framed, added = self._frames[writer](payload)
        return framed, [*headers, *added]


class ContractTopic(Topic):
    """A schema is shown a key and a value apart, and a contract's checks need both."""

    schema: ContractCodec

    async def send(self, **message: Any) -> Any:
        await self.schema.prepare()
        return await super().send(**message)

    def as_future_message(
        self,
        key: Any = None,
        value: Any = None,
        partition: int | None = None,
        timestamp: float | None = None,
        headers: Any = None,
        schema: Any = None,
        key_serializer: Any = None,
        value_serializer: Any = None,
        callback: Any = None,
        eager_partitioning: bool = False,
    ) -> FutureMessage:
        key, headers = self.prepare_key(key, key_serializer, self.schema, self.prepare_headers(headers))
        milliseconds = round((time.time() if timestamp is None else timestamp) * 1000)
        value, headers = self.schema.encode(value, key, _pairs(headers), milliseconds)
        return super().as_future_message(
            key, value, partition, timestamp, headers, _AS_THEY_ARE, None, None, callback, eager_partitioning
        )


class _AsTheyAre(faust.Schema):  # type: ignore[type-arg]
    def dumps_key(self, app: AppT, key: Any, *, serializer: Any = None, headers: Any) -> Any:
        return key, headers

    dumps_value = dumps_key  # type: ignore[assignment]


_AS_THEY_ARE = _AsTheyAre()


def _pairs(headers: Any) -> Headers:
    return list(headers.items()) if isinstance(headers, Mapping) else headers or ()


async def _patiently(ask: Callable[..., T], *question: Any) -> T:
    """Ask off the event loop, and wait an outage out: Faust would skip a record that failed to decode."""
    reported = False
    while True:
        try:
            return await asyncio.to_thread(ask, *question)
        except RegistryUnavailable as outage:
            if not reported:
                log.warning("waiting_for_registry", cause=str(outage))
            reported = True
            await asyncio.sleep(_RETRY_S)
