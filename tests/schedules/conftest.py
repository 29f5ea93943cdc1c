import pytest

from tests.schedules.support import Clock
from tests.support.receiver import VARIABLES, Receiver


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def receiver(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    with Receiver() as receiver:
        yield receiver
