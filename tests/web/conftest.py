import pytest
from aiohttp.test_utils import TestClient, TestServer


@pytest.fixture
async def connect():
    """Serve a Site on loopback, and return a client for it."""
    clients = []

    async def start(site):
        clients.append(TestClient(TestServer(site.app, host="127.0.0.1")))
        await clients[-1].start_server()
        return clients[-1]

    yield start
    for client in clients:
        await client.close()
