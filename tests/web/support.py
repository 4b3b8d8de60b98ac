"""The gateway's routes over workers' statuses that a test fills in, with no broker."""

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from gateway.contract.load import load_contracts
from gateway.registry.interface import RegisteredSchema, RegistryUnavailable
from gateway.stream.ledger import Ledger, OutputSetup, Progress, Setup
from gateway.stream.status import Status
from gateway.web.access import Access
from gateway.web.api import Api
from gateway.web.fleet import Fleet
from gateway.web.health import add_health_routes
from gateway.web.model import Report
from gateway.web.snapshot import flow_of, now_ms
from tests.support.rig import ORDERS

TOKEN = "a-token-for-tests-0123456789"


def orders():
    return load_contracts(ORDERS)[0]


def ledger(cursors, holds=None):
    setup = OutputSetup(topic_id="t", source_id="s", source_partitions=2, start=0)
    return Ledger(
        progress=Progress(position=max(cursors.values()), cursors=cursors),
        setup=Setup(outputs=dict.fromkeys(cursors, setup), holds=holds or {}),
    )


def report(contract, status):
    return Report(unready=None, reload_problem=None, flows={status.epoch: flow_of(contract, status)})


class SchemaShelf:
    """A schema's ID is its position."""

    def __init__(self):
        self.texts, self.down = [], False

    def schema(self, identifier):
        if self.down:
            raise RegistryUnavailable("it is down")
        known = 0 <= identifier < len(self.texts)
        return RegisteredSchema(id=identifier, format="AVRO", text=self.texts[identifier]) if known else None

    def revisions(self, _subject):
        return []


class Site:
    def __init__(self, contract, access=None, cluster=None):
        self.contracts = {contract.name: contract}
        self.worker, self.registry, self.reload_problem = Status(), SchemaShelf(), None
        self._fleet = Fleet(["only"])
        self.app = web.Application()
        (access or Access("127.0.0.1")).guard(self.app)
        add_health_routes(self.app, lambda: None)
        api = Api(
            status=self.status, contracts=lambda: self.contracts, cluster=cluster, registry=self.registry
        )
        api.add_routes(self.app)

    def status(self):
        self._fleet.members[0].hear(report(next(iter(self.contracts.values())), self.worker), now_ms())
        return self._fleet.status(
            self.contracts, now_ms=now_ms(), unready=None, reload_problem=self.reload_problem
        )


def samples(text):
    """Return each Prometheus sample's value, by its name and then the values of its sorted labels."""
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in found}
    assert len(values) == len(found), "a series is repeated"
    return values
