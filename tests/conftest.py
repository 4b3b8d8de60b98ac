import re
import sys
import uuid

import pytest

from gateway.cluster import Cluster
from gateway.local.broker import Broker
from tests.support.rig import Rig


@pytest.fixture(autouse=True)
def default_recursion_limit():
    """The rule libraries that some tests compare with raise it for the whole process."""
    sys.setrecursionlimit(1000)


@pytest.fixture(scope="session")
def broker():
    """A Kafka that tests share. One that stops Kafka starts a `Broker` of its own."""
    # Retention would otherwise come by after 30 s, and delete a test's records with small timestamps.
    with Broker(properties={"log.initial.task.delay.ms": 86_400_000}) as running:
        yield running


@pytest.fixture(scope="session")
def cluster(broker):
    return Cluster(broker.bootstrap)


@pytest.fixture
def unique(request):
    """A prefix for topic, group and contract names that no other test has."""
    test = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower())[:30].strip("-")
    return f"{test}-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def rig(cluster, unique, tmp_path):
    made = Rig(cluster, unique, tmp_path)
    with made.resources:
        yield made
