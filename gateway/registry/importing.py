"""Copying another registry into the embedded one, keeping IDs and version numbers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from gateway.registry.administration import set_config
from gateway.registry.documents import ConfigRequest, SchemaRequest, read_document
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.errors import ErrorCode, RegistryError
from gateway.registry.interface import RegistryUnavailable
from gateway.registry.registration import import_version
from gateway.registry.state import GLOBAL
from gateway.registry.transport import Rejection, Transport, subject_path

PAGE_SIZE = 1000


@dataclass(slots=True)
class ImportReport:
    subjects: int = 0
    copied: int = 0
    already_present: int = 0
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting_refusal(self, what: str) -> Iterator[None]:
        try:
            yield
        except RegistryError as error:
            self.problems.append(f"{what}: {error}")


def import_registry(source: Transport, registry: EmbeddedRegistry) -> ImportReport:
    """Copy what can be copied and report the rest. A second run adds only what is new."""
    subjects = _listing(source, "/subjects?deleted=true&", list[str])
    report = ImportReport(subjects=len(subjects))
    requests: dict[tuple[str, int], SchemaRequest] = {}
    live: set[tuple[str, int]] = set()
    for subject in subjects:
        path = f"{subject_path('subjects', subject)}/versions"
        live.update((subject, number) for number in _listing(source, f"{path}?", list[int]))
        for number in _listing(source, f"{path}?deleted=true&", list[int]):
            document = source.request("GET", f"{path}/{number}?deleted=true", dict[str, Any])
            with report.noting_refusal(f"{subject} version {number}"):
                request = read_document(SchemaRequest, json.dumps({**document, "version": number}).encode())
                if request.id < 0:
                    raise RegistryError(ErrorCode.INVALID_SCHEMA, "The source gives it no ID.")
                requests[subject, number] = request

    for subject, number in _references_first(requests):
        with report.noting_refusal(f"{subject} version {number}"):
            before = len(registry.state.versions(subject, deleted=True))
            request, deleted = requests[subject, number], (subject, number) not in live
            registry.write(partial(import_version, subject=subject, request=request, deleted=deleted))
            added = len(registry.state.versions(subject, deleted=True)) > before
            report.copied += added
            report.already_present += not added

    for subject in (GLOBAL, *subjects):
        with report.noting_refusal(f"the config of {subject or 'the registry'}"):
            _copy_config(source, registry, subject, report)
    return report


def _listing(source: Transport, path_and_query: str, expected: type[list[Any]]) -> list[Any]:
    """Page until nothing new comes: some registries cap a page, and some ignore paging."""
    found: dict[Any, None] = {}
    while True:
        try:
            page = source.request("GET", f"{path_and_query}offset={len(found)}&limit={PAGE_SIZE}", expected)
        except Rejection as rejection:
            if rejection.code != ErrorCode.NO_SUBJECT:
                raise
            page = []
        if all(item in found for item in page):
            return list(found)
        found.update(dict.fromkeys(page))


def _references_first(requests: dict[tuple[str, int], SchemaRequest]) -> list[tuple[str, int]]:
    graph = {
        key: [(reference.subject, reference.version) for reference in request.references]
        for key, request in requests.items()
    }
    try:
        return [key for key in TopologicalSorter(graph).static_order() if key in requests]
    except CycleError as cycle:
        raise RegistryUnavailable(f"the source's references form a cycle: {cycle.args[1]}") from None


def _copy_config(source: Transport, registry: EmbeddedRegistry, subject: str, report: ImportReport) -> None:
    try:
        stated = source.request(
            "GET", subject_path("config", subject) if subject else "/config", dict[str, Any]
        )
    except Rejection as rejection:
        if rejection.code in (ErrorCode.NO_SUBJECT, ErrorCode.NO_SUBJECT_CONFIG):
            return
        raise
    supported = {"compatibilityLevel", *(member.alias for member in ConfigRequest.model_fields.values())}
    if left_out := sorted(key for key, value in stated.items() if value and key not in supported):
        report.problems.append(f"the config of {subject or 'the registry'}: left out {', '.join(left_out)}")
    kept = json.dumps({key: value for key, value in stated.items() if key in supported})
    registry.write(partial(set_config, subject=subject, update=read_document(ConfigRequest, kept.encode())))
