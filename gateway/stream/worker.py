"""Keeps one contract running: whatever ends a session, another follows."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache

import structlog
from confluent_kafka import KafkaError, KafkaException

from gateway.cluster import describe_error, error_of
from gateway.contract.model import Contract
from gateway.logs import describe_exception
from gateway.stream.membership import Membership
from gateway.stream.pace import Pace
from gateway.stream.session import Restart, Session, Settings
from gateway.stream.state import StateTopic, UnreadableState
from gateway.stream.status import Status
from gateway.stream.survey import ContractHeld
from gateway.stream.transaction import end_earlier_transaction

_FIRST_RETRY_S = 0.25
_MAX_RETRY_S = 2.0
_SPARE_IDS = 4

log = structlog.get_logger()


class Worker:
    def __init__(self, contract: Contract, settings: Settings) -> None:
        self.contract = contract
        self.status = Status()
        self._settings = settings
        self._stopping = threading.Event()
        self._pace = Pace()
        self._spare = 0
        self._retry_s = _FIRST_RETRY_S

    def replace(self, contract: Contract) -> None:
        """Go on with another revision of the contract once the transaction in hand is over."""
        self.contract = contract

    def stop(self) -> None:
        """Ask `run` to return once its transaction is over."""
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._run_as_member()
            except Restart as restart:
                log.info("contract_restarting", contract=self.contract.name, cause=str(restart))
                self._stopping.wait(_FIRST_RETRY_S)
            except Exception as error:
                self._report(error)
                self._stopping.wait(self._retry_s)
                self._retry_s = min(self._retry_s * 2, _MAX_RETRY_S)

    def _run_as_member(self) -> None:
        """A reload keeps the worker's place in the group, so that no partition moves."""
        name, source = self.contract.name, self.contract.source
        with ExitStack() as kept:
            join = cache(
                lambda: kept.enter_context(closing(Membership(self._settings.cluster, name, source)))
            )
            while not self._stopping.is_set():
                with ExitStack() as resources:
                    self._run_session(resources, join)

    def _run_session(self, resources: ExitStack, join: Callable[[], Membership]) -> None:
        contract = self.contract
        identity = f"gateway.{contract.name}.{contract.source}.{self._settings.worker_id}"
        identity += f".{self._spare}" * bool(self._spare)
        # A session begins by reading the state topic, which waits for open transactions.
        if StateTopic(self._settings.cluster, contract.name).has_open_transaction():
            end_earlier_transaction(self._settings.cluster, identity)
        session = Session(contract, self._settings, self.status, self._pace, resources)
        self.status.settled = True
        try:
            session.connect(identity, join)
        except KafkaException as exception:
            # A transaction cannot end while one of its partitions has no leader, and blocks its ID
            # until then. The group's generation fences workers, so another ID is just as safe.
            if error_of(exception).code() == KafkaError._TIMED_OUT:
                self._spare = (self._spare + 1) % _SPARE_IDS
            raise
        log.info("contract_started", contract=contract.name, source=contract.source)
        self.status.problem = None
        while self.contract is contract and not self._stopping.is_set():
            session.step()
            if session.wrote_state:
                self._retry_s = _FIRST_RETRY_S

    def _report(self, error: Exception) -> None:
        details = {}
        if isinstance(error, KafkaException):
            problem = describe_error(error)
        elif isinstance(error, ContractHeld | UnreadableState):
            problem = str(error)
        else:
            problem, details = f"internal error: {type(error).__name__}", describe_exception(error)
        if problem != self.status.problem:
            log.error("contract_held", contract=self.contract.name, cause=problem, **details)
        self.status.problem, self.status.ledgers, self.status.settled = problem, {}, True
