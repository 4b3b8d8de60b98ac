"""Opens the registry that a command was given."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gateway.cli.common import ExitCode, Failure
from gateway.cluster import Cluster
from gateway.registry.connect import open_registry
from gateway.registry.interface import Registry


@contextmanager
def started_registry(location: str, cluster: Cluster) -> Iterator[Registry]:
    try:
        registry = open_registry(location, cluster)
    except ValueError as error:
        raise Failure(str(error), ExitCode.MISUSE) from None
    with closing(registry):
        registry.start()
        yield registry
