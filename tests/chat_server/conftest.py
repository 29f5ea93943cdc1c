import pytest

from respool import Client
from tests.support.server import TOKEN


@pytest.fixture
def server(serve):
    return serve(models={"scripted": {"price": {"input": 2, "output": 10}}})


@pytest.fixture
def operator(server):
    with Client(server.url, TOKEN) as client:
        yield client


@pytest.fixture
def client_of(server):
    """A client with a new key of this name."""
    clients = []

    def connect(name):
        clients.append(Client(server.url, server.do("/api/keys", name=name)["secret"]))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def bridge(client_of):
    return client_of("bridge-telegram")
