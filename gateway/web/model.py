"""The snapshot that the status API, the metrics and the dashboard are all drawn from."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from gateway.contract.document import Objectives, State
from gateway.stream.status import BUCKETS_S


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Histogram(Model):
    bounds_s: tuple[float, ...] = BUCKETS_S
    counts: list[int] = [0] * (len(BUCKETS_S) + 1)
    """Not cumulative. The last is for what is over every bound."""
    sum_s: float = 0.0


class Row(Model):
    count: int


class CauseRow(Row):
    stage: str
    rule: str
    field: str
    action: Literal["dlq", "warn"]

    @property
    def is_drift(self) -> bool:
        return (self.stage, self.rule) == ("decode", "undeclared-field")


class ShadowRow(Row):
    topic: str
    outcome: str
    """`passed`, `failed` or `unchecked`."""


class Counts(Model):
    """Committed work since the process started."""

    read: dict[str, int] = {}
    """Source records of the live outputs, as `valid` or `invalid`."""
    written: dict[str, int] = {}
    """Records by topic, the DLQ included."""
    dead_lettered: dict[str, int] = {}
    """Records that missed each output."""
    violations: list[CauseRow] = []
    shadow: list[ShadowRow] = []
    shadow_violations: list[CauseRow] = []
    aborted: int = 0
    latency: Histogram = Histogram()
    commits: Histogram = Histogram()


class HoldStatus(Model):
    code: str
    message: str
    choices: tuple[str, ...]
    since_ms: int
    fix: str


class OutputStatus(Model):
    state: str
    """That of its worst partition: `stopped`, `live`, `behind` or `held`."""
    lag: int
    """Source offsets that it has still to go through."""
    span: int
    """Source offsets from its start to the source's end."""
    complete_ms: int
    """A time before which it has seen all of the source."""
    holds: dict[int, HoldStatus]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def progress(self) -> float:
        return 1 - self.lag / max(self.span, self.lag, 1)


class Flow(Counts):
    """A contract's work on one source. During a promotion it has two."""

    name: str
    source: str
    problem: str | None = None
    """Why nothing of it can run, if so."""
    partitions: list[int] = []
    stalls: dict[int, str] = {}
    """Why a partition waits at a record."""
    outputs: dict[str, OutputStatus] = {}
    kept_for: dict[str, list[str]] = {}
    """Outputs that the contract switched off, and the consumer groups for which they are still written."""


class DeclaredTopic(Model):
    topic: str
    version: int
    state: State
    sunset: date | None


class Declared(Model):
    """What the contract says."""

    owner: str
    description: str
    digest: str
    dead_letters: str
    topics: list[DeclaredTopic]
    objectives: Objectives


class ContractStatus(Flow):
    declared: Declared


class Report(Model):
    """What one worker process knows."""

    unready: str | None
    reload_problem: str | None
    # By the epoch of their counts.
    flows: dict[str, Flow]


class WorkerStatus(Model):
    number: int
    id: str
    pid: int | None
    up: bool
    restarts: int


class GatewayStatus(Model):
    time_ms: int
    unready: str | None = Field(description="Why `/readyz` answers 503, if it does.")
    reload_problem: str | None = Field(description="Why the folder's contracts are not the running ones.")
    workers: list[WorkerStatus]
    contracts: list[ContractStatus]
