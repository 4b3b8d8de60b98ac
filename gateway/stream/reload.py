"""Follows a folder of contracts, and gives only those that pass `gateway check`.

It compares the files' bytes, because git-sync and Kubernetes swap symbolic links, which neither file
events nor modification times show reliably.
"""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import structlog

from gateway.check.compatibility import Revision, check_revisions
from gateway.check.envelope import envelope_changes
from gateway.check.run import check_folder
from gateway.contract.diagnostics import ContractError, Diagnostic
from gateway.contract.load import Reading, contract_files
from gateway.contract.model import Contract

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Files:
    # None if the folder cannot be listed.
    contracts: list[Path] | None
    # Each file that the last check asked for. None if it cannot be read.
    contents: dict[Path, bytes | None]

    def read(self, path: Path) -> bytes:
        if (content := self.contents.get(path)) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return content


class WatchedFolder:
    """Making one raises ContractError unless the contracts are sound."""

    # What the running contracts were read from.
    adopted: Files

    def __init__(self, folder: Path, *, has_secret: bool, start_from: Files | None = None) -> None:
        """With what another has `adopted`, it starts as that one runs, whatever the folder holds now."""
        self._folder = folder
        self._has_secret = has_secret
        # By name. A contract stays the same object until its files change.
        self.contracts: Mapping[str, Contract] = {}
        # Why the folder's contracts are not the running ones, if so.
        self.problem: str | None = None
        self._checked = self._seen = Files(None, {})
        self._adopt(self._check(start_from))

    def refresh(self) -> None:
        """A change counts once two calls have seen it: half a file can be a valid contract."""
        before, self._seen = self._seen, self._look()
        if self._seen == self._checked or self._seen != before:
            return
        try:
            contracts = self._check()
            self._require_secret(contracts)
        except (ContractError, OSError) as error:
            self.problem = str(error)
            log.error("reload_refused", cause=self.problem)
            return
        if self._look() == self._checked:
            self._adopt(contracts)
        else:
            # It changed while it was read, so its files may be of two commits.
            self._checked = Files(None, self._checked.contents)

    def _list(self) -> list[Path] | None:
        try:
            return contract_files(self._folder)
        except OSError:
            return None

    def _look(self) -> Files:
        return Files(self._list(), {path: _content(path) for path in self._checked.contents})

    def _check(self, kept: Files | None = None) -> Sequence[Contract]:
        self._checked = files = Files(kept.contracts if kept else self._list(), {})

        def read(path: Path) -> bytes:
            files.contents[path] = None
            files.contents[path] = content = kept.read(path) if kept else path.read_bytes()
            return content

        report = check_folder(self._folder, _Running(self.contracts), read, files.contracts)
        if report.errors:
            raise ContractError(report.findings)
        return report.contracts

    def _require_secret(self, contracts: Sequence[Contract]) -> None:
        message, fix = "it protects tagged values, and no secret is set", "restart with GATEWAY_SECRET"
        if findings := [
            (each.spot / "protect").diagnostic("missing-secret", message, fix)
            for each in contracts
            if each.protects and not self._has_secret
        ]:
            raise ContractError(findings)

    def _adopt(self, contracts: Sequence[Contract]) -> None:
        adopted = {}
        for new in contracts:
            old = self.contracts.get(new.name)
            adopted[new.name] = old if old and _identity(old) == _identity(new) else new
            for warning in new.warnings if adopted[new.name] is new else ():
                log.warning("contract_warning", contract=new.name, finding=str(warning))
        self.contracts, self.adopted, self.problem = adopted, self._checked, None


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (OSError, ValueError):
        return None


def _identity(contract: Contract) -> object:
    parts = [*(each for version in contract.versions.values() for each in version.by_event), contract.key]
    schemas = [(each.schema.text, each.schema.references) for each in parts if each]
    return contract.spot.file.text, schemas, contract.chained


class _Running:
    """A baseline of schemas alone: a worker can skip commits, such as the one that retired a version."""

    def __init__(self, contracts: Mapping[str, Contract]) -> None:
        self._contracts = contracts
        self._schemas = {
            each.name: each.version.schema
            for contract in contracts.values()
            for output in contract.written_outputs
            for each in output.by_event
        }

    def compare(self, readings: Sequence[Reading]) -> Iterator[Diagnostic]:
        for reading in (event for each in readings for event in each.by_event().values()):
            if contract := reading.contract:
                before = self._contracts.get(contract.name)
                for event in before.by_event if before else ():
                    if event.event == contract.event:
                        yield from envelope_changes(event, contract)
                for output in contract.written_outputs:
                    if running := self._schemas.get(output.name):
                        earlier = [Revision(schema=running, label="that is running", published=True)]
                        yield from check_revisions(
                            reading, output.version, output.version.schema, earlier, [contract.compatibility]
                        )
