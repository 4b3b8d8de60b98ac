"""From `--registry` to a registry."""

import os

from gateway.cluster import Cluster
from gateway.registry.embedded import DEFAULT_TOPIC, EmbeddedRegistry
from gateway.registry.remote import RemoteRegistry
from gateway.registry.transport import Credentials


def embedded_topic() -> str:
    return os.environ.get("GATEWAY_REGISTRY_TOPIC") or DEFAULT_TOPIC


def open_registry(location: str, cluster: Cluster) -> EmbeddedRegistry | RemoteRegistry:
    """Return the registry, not yet started. Raises ValueError for a bad location or bad credentials."""
    if location == "embedded":
        return EmbeddedRegistry(cluster, embedded_topic())
    if not location.lower().startswith(("http://", "https://")):
        raise ValueError("the registry must be `embedded`, or a URL that starts with http:// or https://")
    return RemoteRegistry(location, credentials=Credentials.from_environment(os.environ))
