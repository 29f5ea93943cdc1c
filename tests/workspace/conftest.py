import asyncio
from contextlib import closing

import pytest

from respool.workspace import stat_cache as memory
from tests.workspace.bench import Bench


@pytest.fixture
def bench(tmp_path):
    with asyncio.Runner() as runner, closing(Bench(tmp_path, runner)) as bench:
        yield bench


@pytest.fixture
def trusting(monkeypatch):
    """Each snapshot comes a while after the last edit, so that the stat cache is used."""
    real_take = Bench.take

    def take_later(bench, forced=()):
        wait_for_the_next_tick(bench.home / "clock")
        return real_take(bench, forced)

    monkeypatch.setattr(memory, "_FINE_TICK_NS", -(10**9))
    monkeypatch.setattr(Bench, "take", take_later)


def wait_for_the_next_tick(clock):
    clock.write_text("tick")
    start = clock.stat().st_ctime_ns
    while clock.stat().st_ctime_ns == start:
        clock.write_text("tock")
