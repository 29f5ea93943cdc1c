import os
import signal

import pytest

from respool.store.folder import address_in
from tests.cli.terminal import Terminal
from tests.support.helpers import eventually
from tests.support.native import is_alive
from tests.support.server import clean_environment


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def terminal(provider, folder, tmp_path):
    """Starts a command in a terminal. A server that it starts in the background is ended with the test."""
    data = tmp_path / "data"
    usual = {"RESPOOL_DATA": str(data), "RESPOOL_UPSTREAM": provider.url, "RESPOOL_MODEL": "scripted"}

    def start(*arguments, **variables):
        environment = clean_environment(tmp_path) | usual | variables
        return Terminal(arguments, folder, {name: value for name, value in environment.items() if value})

    yield start
    if (address := address_in(data)) and address.exits_when_idle:
        os.kill(address.pid, signal.SIGTERM)
        eventually(lambda: not is_alive(address.pid))
