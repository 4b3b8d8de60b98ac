"""These tests need Node.js, so `make test` leaves them out. `make test ARGS=tests/node` runs them."""

from tests.registry.conftest import client, registry, url  # noqa: F401
