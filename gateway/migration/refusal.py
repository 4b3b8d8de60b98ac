"""How a step of a migration says no."""

from collections.abc import Iterable

from gateway.contract.diagnostics import Diagnostic
from gateway.contract.model import Contract, Version
from gateway.contract.source import Spot


class Refused(Exception):
    """Nothing was changed. Each blocker says why, and what to do."""

    def __init__(self, *blockers: Diagnostic) -> None:
        super().__init__("\n".join(map(str, blockers)))
        self.blockers = blockers


class UnknownName(Exception):
    """The command names a version or topic that the contract does not have."""


def refuse_if(blockers: Iterable[Diagnostic]) -> None:
    if found := list(blockers):
        raise Refused(*found)


def spot_of(contract: Contract, topic: str) -> Spot:
    spots = (output.version.spot / "topic" for output in contract.topics if output.topic == topic)
    return next(spots, contract.spot / "source")


def version_numbered(contract: Contract, number: int) -> Version:
    if number not in contract.versions:
        raise UnknownName(f"{contract.name} has no version {number}: it has {listed(contract.versions)}")
    return contract.versions[number]


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names))
