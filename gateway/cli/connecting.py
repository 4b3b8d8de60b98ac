"""Opens the cluster and registry that a command was given."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from confluent_kafka import KafkaException

from gateway.cli.common import ExitCode, Failure
from gateway.client_properties import BadProperties, client_properties
from gateway.cluster import Cluster, describe_error, error_of
from gateway.logs import configure_logging
from gateway.registry.connect import embedded_topic, open_registry
from gateway.registry.embedded import EmbeddedRegistry
from gateway.registry.interface import Registry, RegistryUnavailable
from gateway.stream.state import UnreadableState

_REPLAY_TIMEOUT_S = 30.0


def open_cluster(bootstrap: str) -> Cluster:
    try:
        cluster = Cluster(bootstrap, client_properties(os.environ))
        # Making a client is what checks the settings, and reads the certificates.
        cluster.admin.poll(0)
    except BadProperties as error:
        raise Failure(f"Kafka's client settings: {error}", ExitCode.MISUSE) from None
    except KafkaException as exception:
        raise Failure(f"Kafka's client settings: {error_of(exception).str()}", ExitCode.MISUSE) from None
    return cluster


@contextmanager
def connected(bootstrap: str) -> Iterator[Cluster]:
    """For a command that ends: it logs nothing, and an outage is exit code 3."""
    configure_logging("critical", "text")
    try:
        yield open_cluster(bootstrap)
    except KafkaException as exception:
        raise Failure(
            f"Kafka at {bootstrap}: {describe_error(exception)}", ExitCode.COULD_NOT_CHECK
        ) from None
    except (RegistryUnavailable, UnreadableState) as error:
        raise Failure(str(error), ExitCode.COULD_NOT_CHECK) from None


@contextmanager
def started_registry(location: str, cluster: Cluster, *, wait: bool = True) -> Iterator[Registry]:
    try:
        registry = open_registry(location, cluster)
    except ValueError as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    with closing(registry):
        registry.start()
        if wait and isinstance(registry, EmbeddedRegistry):
            registry.wait_until_ready(_REPLAY_TIMEOUT_S)
        yield registry


def has_registry(location: str, cluster: Cluster) -> bool:
    return location != "embedded" or cluster.topic(embedded_topic()) is not None


def existing_registry(location: str, cluster: Cluster) -> AbstractContextManager[Registry]:
    """Starting the embedded registry would create its topic, which a command that only reads must not."""
    if not has_registry(location, cluster):
        message = f"this cluster has no embedded registry ({embedded_topic()}): give --registry its URL"
        raise Failure(message, ExitCode.COULD_NOT_CHECK)
    return started_registry(location, cluster)
