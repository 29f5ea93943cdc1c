import os
import signal

import pytest

from respool.store.folder import address_in
from tests.cli.terminal import Terminal
from tests.rewind.support import repository
from tests.support.helpers import eventually
from tests.support.native import is_alive
from tests.support.server import clean_environment


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home folder without a git config, so that the developer's own changes nothing."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture
def project(here):
    """The current folder as a repository on `main`, with an ignored `.env`."""
    repository(
        here,
        {"app.py": "one\ntwo\nthree\nfour\nfive\n", ".gitignore": ".env\nnode_modules/\n", ".env": "KEY=1\n"},
    )
    return here


@pytest.fixture
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def terminal(provider, folder, tmp_path):
    """Starts a command in a terminal. A server that it starts in the background is ended with the test."""
    data = tmp_path / "data"
    usual = {"RESPOOL_DATA": str(data), "RESPOOL_UPSTREAM": provider.url, "RESPOOL_MODEL": "scripted"}

    def start(*arguments, size=(40, 120), term="xterm-256color", **variables):
        environment = clean_environment(tmp_path) | usual | variables
        environment = {name: value for name, value in environment.items() if value}
        return Terminal(arguments, folder, environment, size, term)

    yield start
    if (address := address_in(data)) and address.exits_when_idle:
        os.kill(address.pid, signal.SIGTERM)
        eventually(lambda: not is_alive(address.pid))
