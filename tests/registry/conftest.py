import uuid
from functools import partial

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from tests.registry.support import call, replica, serving_registry


@pytest.fixture(scope="module")
def registry(cluster):
    with replica(cluster, f"schemas-{uuid.uuid4().hex}") as running:
        yield running


@pytest.fixture(scope="module")
def url(registry):
    with serving_registry(registry) as address:
        yield address


@pytest.fixture
def client(url):
    with SchemaRegistryClient({"url": url}) as connected:
        yield connected


@pytest.fixture
def http(url):
    return partial(call, url)
