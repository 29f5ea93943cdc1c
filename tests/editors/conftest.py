import os
import signal
from contextlib import ExitStack

import pytest

from respool.store.folder import address_in
from tests.editors.editor import Editor
from tests.support.helpers import eventually
from tests.support.native import is_alive
from tests.support.server import clean_environment


@pytest.fixture
def editors(folder):
    """Makes editors that have `folder` open, and closes them."""
    with ExitStack() as stack:

        def make():
            editor = Editor(folder)
            stack.callback(editor.close)
            return editor

        yield make


@pytest.fixture
def connect(server, editors):
    return lambda **settings: editors().bridge(server.data, **settings)


@pytest.fixture
def editor(connect):
    return connect().new()


@pytest.fixture
def environment(provider, tmp_path):
    """For the real command. A server that it starts in the background is ended with the test."""
    data = tmp_path / "data"
    usual = {"RESPOOL_DATA": str(data), "RESPOOL_UPSTREAM": provider.url, "RESPOOL_MODEL": "scripted"}
    (tmp_path / "home").mkdir()
    yield clean_environment(tmp_path / "home") | usual
    if (address := address_in(data)) and address.exits_when_idle:
        os.kill(address.pid, signal.SIGTERM)
        eventually(lambda: not is_alive(address.pid))
