import asyncio

import pytest

from respool.errors import Unavailable
from respool.processes.registry import Processes
from tests.processes.support import ENV, lives

pytestmark = pytest.mark.anyio


@pytest.fixture
async def processes():
    processes = Processes()
    yield processes
    await processes.close()


def start(processes, session_id, run_id, argv=("sleep", "300")):
    return processes.spawn(argv, session_id=session_id, run_id=run_id, label="nap", cwd=None, env=ENV)


async def test_trees_are_ended_by_id_run_session_or_all_together(processes):
    owners = [(1, 1), (1, 2), (1, 3), (2, 4)]
    trees = await asyncio.gather(*(start(processes, *owner) for owner in owners))

    def living():
        return [int(lives(tree.pid)) for tree in trees]

    first, *_ = listed = await processes.of_session(1)
    assert [(each.run_id, each.command) for each in listed] == [(1, "nap"), (2, "nap"), (3, "nap")]
    assert first.pids == (trees[0].pid,)
    assert not await processes.end(2, first.id)
    assert await processes.end(1, first.id)
    assert not await processes.end(1, first.id)
    assert living() == [0, 1, 1, 1]
    await processes.end_runs([2])
    assert living() == [0, 0, 1, 1]
    await processes.end_session(1)
    assert (living(), await processes.of_session(1)) == ([0, 0, 0, 1], [])
    await processes.close()
    assert living() == [0, 0, 0, 0]
    with pytest.raises(Unavailable):
        await start(processes, 1, 5)


async def test_ending_a_run_also_ends_a_tree_that_is_still_starting(processes):
    starting = asyncio.create_task(start(processes, 1, 1))
    await asyncio.sleep(0)
    await processes.end_runs([1])
    assert not (await starting).is_alive


async def test_a_tree_that_has_ended_or_never_started_is_not_listed(processes):
    with pytest.raises(FileNotFoundError):
        await start(processes, 1, 1, ["no-such-program"])
    await (await start(processes, 1, 1, ["true"])).gone()
    assert await processes.of_session(1) == []
