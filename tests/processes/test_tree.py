import asyncio
import os
import signal
import sys

import psutil
import pytest

from respool.processes.tree import ProcessTree
from tests.processes.support import ENV, lives, owner, soon
from tests.support.helpers import eventually

pytestmark = pytest.mark.anyio
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")

# Prints five pids, each once its process is in place, and exits.
RUNAWAYS = """
sleep 300 & echo $!
setsid sh -c 'echo $$; exec sleep 300' &
(setsid sh -c 'sleep 300 & echo $!' &)
setsid sh -c 'trap "" TERM HUP INT; echo $$; while :; do sleep 1; done' &
sh -c 'echo $$; kill -STOP $$' &
"""


async def sh(script, **options):
    return await ProcessTree.spawn(["sh", "-c", script], cwd=None, env=ENV, **options)


async def pids_from(tree, count):
    return [int(await tree.stdout.readline()) for _ in range(count)]


async def test_a_command_has_its_own_streams_and_exit_code():
    tree = await sh("echo $$; cat; echo wrong >&2; exit 3", stdin=True, merge_stderr=False)
    tree.stdin.write(b"x" * 1_000_000)
    tree.stdin.close()
    assert await tree.stdout.read() == b"%d\n" % tree.pid + b"x" * 1_000_000
    assert (await tree.stderr.read(), await tree.wait()) == (b"wrong\n", 3)
    await tree.gone()
    assert not tree.is_alive
    assert await tree.descendants() == []


async def test_a_command_gets_exactly_its_environment_and_ordinary_signals():
    tree = await ProcessTree.spawn(["env"], cwd=None, env=ENV)
    assert await tree.stdout.read() == f"PATH={ENV['PATH']}\n".encode()
    piped = await sh("kill -PIPE $$")
    assert await piped.wait() == -signal.SIGPIPE
    await asyncio.gather(tree.gone(), piped.gone())


@pytest.mark.parametrize(
    ("argv", "cwd"), [(["no-such-program"], None), (["true"], "/no/such"), (["a\0"], None)]
)
async def test_a_command_that_cannot_start_raises(argv, cwd):
    with pytest.raises(OSError, match=r"no-such-program|/no/such|NUL"):
        await ProcessTree.spawn(argv, cwd=cwd, env=ENV, stdin=True)


@on_linux
async def test_every_runaway_is_ended_even_if_the_caller_is_cancelled():
    tree = await sh(RUNAWAYS)
    pids = await pids_from(tree, 5)
    assert await tree.wait() == 0
    assert tree.is_alive
    living = dict(await tree.descendants())
    assert set(pids) <= set(living)
    assert "sleep 300" in living.values()
    ending = asyncio.create_task(tree.end())
    await asyncio.sleep(0)
    ending.cancel()
    with pytest.raises(asyncio.CancelledError):
        await ending
    assert not any(map(lives, pids))
    await tree.end()


async def test_a_process_may_clean_up_before_it_is_killed():
    tree = await sh("trap 'echo bye; exit 5' TERM; echo ready; while :; do sleep 1 & wait; done")
    await tree.stdout.readline()
    await tree.end()
    assert (await tree.wait(), (await tree.stdout.read())[-4:]) == (5, b"bye\n")


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTERM, signal.SIGKILL])
async def test_a_tree_ends_although_its_supervisor_got_a_signal(number):
    tree = await sh("echo $PPID; sleep 300 & echo $!; wait")
    supervisor, child = await pids_from(tree, 2)
    os.kill(supervisor, number)
    await tree.end()
    await soon(lambda: not lives(child))


async def test_a_cancelled_start_and_unread_output_leave_no_process_or_descriptor():
    me = psutil.Process()
    await (await sh("true")).gone()
    before = me.num_fds(), me.children()
    for delay in (0, 0.005, 0.02):
        starting = asyncio.create_task(sh("yes", stdin=True, merge_stderr=False))
        await asyncio.sleep(delay)
        if not starting.cancel():
            await starting.result().end()
        await asyncio.wait([starting])
    await (await sh("yes")).end()
    assert set(me.children()) <= set(before[1])
    await soon(lambda: me.num_fds() <= before[0])


OWNER = """
import asyncio, os, sys
from respool.processes.tree import ProcessTree

async def main():
    tree = await ProcessTree.spawn(["sh", "-c", sys.argv[1]], cwd=None, env=os.environ)
    async for line in tree.stdout:
        print(line.decode(), end="")

asyncio.run(main())
"""


@on_linux
def test_every_runaway_ends_when_the_server_is_killed():
    with owner(OWNER, RUNAWAYS + "echo $PPID; echo $$; wait") as server:
        pids = [int(server.stdout.readline()) for _ in range(7)]
        assert all(map(lives, pids))
    eventually(lambda: not any(map(lives, pids)))
