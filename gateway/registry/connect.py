"""From `--registry` to a registry."""

import os
from pathlib import Path

from gateway.cluster import Cluster
from gateway.registry.apicurio import COMPATIBLE_API, ApicurioRegistry
from gateway.registry.embedded import DEFAULT_TOPIC, EmbeddedRegistry
from gateway.registry.external import ExternalRegistry
from gateway.registry.glue import GlueRegistry
from gateway.registry.remote import RemoteRegistry
from gateway.registry.transport import Credentials

GLUE_PREFIX = "glue://"


def embedded_topic() -> str:
    return os.environ.get("GATEWAY_REGISTRY_TOPIC") or DEFAULT_TOPIC


def open_registry(location: str, cluster: Cluster) -> EmbeddedRegistry | ExternalRegistry:
    """Return the registry, not yet started. Raises ValueError for a bad location or bad credentials."""
    return EmbeddedRegistry(cluster, embedded_topic()) if location == "embedded" else open_external(location)


def open_external(location: str, cache_folder: Path | None = None) -> ExternalRegistry:
    if location.startswith(GLUE_PREFIX):
        return GlueRegistry(location.removeprefix(GLUE_PREFIX), cache_folder=cache_folder)
    if not location.lower().startswith(("http://", "https://")):
        raise ValueError(
            "the registry must be `embedded`, or a URL that starts with http:// or https://, or glue://NAME"
        )
    client = ApicurioRegistry if COMPATIBLE_API.search(location) else RemoteRegistry
    return client(location, credentials=Credentials.from_environment(os.environ), cache_folder=cache_folder)
