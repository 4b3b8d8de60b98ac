"""Holds the consumers that a contract declares against its topics and fields."""

from collections.abc import Iterator

from gateway.contract.diagnostics import Diagnostic, suggest
from gateway.contract.load import Reading
from gateway.contract.places import Place
from gateway.contract.tags import split_path


def check_consumers(reading: Reading) -> Iterator[Diagnostic]:
    assert reading.contract and reading.document
    versions = {output.topic: output.version for output in reading.contract.topics}
    for index, consumer in enumerate(reading.document.consumers):
        spot, version = reading.contract.spot / "consumers" / index, versions.get(consumer.topic)
        if version is None:
            fix = suggest(consumer.topic, versions, f"use one of {', '.join(versions)}")
            yield (spot / "topic").diagnostic("unknown-output", f"no version has {consumer.topic!r}", fix)
            continue
        if version.state == "retired":
            message = f"{consumer.group!r} is said to read {consumer.topic}, which is retired"
            fix = "name the topic that it reads now, or remove it"
            yield (spot / "topic").diagnostic("retired-consumer", message, fix, severity="warning")
        roots = [Place(each.type) for each in version.by_event]
        for position, path in enumerate(consumer.fields or ()):
            if not (path and any(root.follow(split_path(path)) for root in roots)):
                message = f"{consumer.team!r} uses {path!r}, and {consumer.topic} has no such field"
                otherwise = "keep the field until they stop using it, then remove it here"
                fix = suggest(path, (each.path for root in roots for each in root.walk()), otherwise)
                yield (spot / "fields" / position).diagnostic("unknown-field", message, fix)
