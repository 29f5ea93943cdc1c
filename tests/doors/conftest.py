from itertools import count

import pytest

from tests.doors.clients import CLIENTS
from tests.scripted import Reply
from tests.support.compacting import SUMMARY, is_summary


@pytest.fixture
def provider(provider):
    """No two of its answers are the same."""
    numbers = count(1)
    provider.respond = lambda request: Reply(SUMMARY if is_summary(request) else f"answer {next(numbers)}")
    return provider


@pytest.fixture(params=CLIENTS)
def door(request):
    return request.param


@pytest.fixture
def wire():
    return "chat"


@pytest.fixture
def server(serve, wire):
    return serve(wire=wire)


@pytest.fixture
def client(server, door):
    return CLIENTS[door](server)
