"""Runs records through a contract as a worker does, frames and all, with no broker."""

from uuid import UUID

from gateway.cluster import Topic
from gateway.registry.interface import RegisteredSchema
from gateway.schema.identifiers import NativeId
from gateway.stream.batch import Batch, Transformer
from gateway.stream.schemas import ContractSchemas
from tests.support.offline import KEYS, parse


class Shelf:
    """A registry that gives every kind of ID. A schema's number is its position, counted from 1."""

    def __init__(self, *schemas):
        self.texts = [(each.format, each.text) for each in map(parse, schemas)]
        self.subjects = {}
        self.asked = []

    def schema(self, identifier):
        self.asked.append(identifier)
        value = identifier.value if isinstance(identifier, NativeId) else identifier
        if not 0 < int(value) <= len(self.texts):
            return None
        format, text = self.texts[int(value) - 1]
        return RegisteredSchema(id=identifier, format=format, text=text)

    def revisions(self, subject):
        self.asked.append(subject)
        return []

    def publish(self, subject, *, format, text, kind, **_):
        self.texts.append((format, text))
        number = self.subjects[subject] = len(self.texts)
        value = UUID(int=number) if kind in ("Confluent GUID", "Glue version ID") else number
        return value if kind.startswith("Confluent") else NativeId(kind, value)


class Message:
    def __init__(self, value, key=None, headers=None, offset=0):
        self.value, self.key, self.headers = lambda: value, lambda: key, lambda: headers
        self.offset, self.timestamp = lambda: offset, lambda: (1, 0)


class Worker:
    def __init__(self, contract, registry):
        schemas = ContractSchemas(contract, registry, KEYS)
        for output in contract.written_outputs:
            schemas.publish(output)
        self.pipeline = schemas.pipeline(contract.written_outputs)
        self.topics = {
            name: Topic(
                name=name,
                id="",
                partitions=1,
                replication=1,
                config={"max.message.bytes": "1048588", "cleanup.policy": "delete"},
            )
            for name in (contract.dead_letters, *self.pipeline.topics)
        }
        self._transformer = Transformer(self.pipeline, self.topics, KEYS)

    def batch(self, *messages):
        batch = Batch(0)
        self._transformer.transform(messages, batch)
        return batch

    def sent(self, value, key=None, headers=None, topic=None):
        """Return the key, the headers but for the lineage, and the value that the last output gets."""
        batch = self.batch(Message(value, key, headers))
        assert not batch.letters, list(batch.violations)
        ((key, _, headers, value),) = batch.writes[topic or self.pipeline.topics[-1]]
        assert headers[-1][0] == "gateway.source"
        return key, list(headers[:-1]), value

    def refused(self, value, key=None, headers=None):
        """Return the rule and the field of each reason why the record reaches no output."""
        batch = self.batch(Message(value, key, headers))
        assert len(batch.letters) == 1 and not any(batch.writes.values())
        return [(each.rule, each.field) for each in batch.violations]
