import logging
from contextlib import ExitStack

import pytest

from tests.chats.bridging import Bridge
from tests.chats.telegram_stand_in import TelegramStandIn


@pytest.fixture
def bridge_for(folder, caplog):
    """Makes a bridge that is not started yet. A fault in one of its tasks fails the test."""
    with ExitStack() as stack:

        def make(stand_in, server):
            bridge = Bridge(stack.enter_context(stand_in), server, folder)
            stack.callback(bridge.stop)
            return bridge

        yield make
    faults = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert not [each for each in faults if each.name.startswith(("respool.tasks", "respool.bridges"))]


@pytest.fixture
def idle(server, bridge_for):
    """A bridge to Telegram, for a test that gives it settings."""
    return bridge_for(TelegramStandIn(), server)


@pytest.fixture
def bridge(idle):
    return idle.start()
