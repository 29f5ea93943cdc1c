import asyncio

import pytest

from respool.processes.registry import TAIL_BYTES
from respool.tools.base import MAX_OUTPUT_BYTES, ToolError
from tests.processes.support import lives, soon
from tests.tools.support import text_of

pytestmark = pytest.mark.anyio


async def test_a_command_runs_in_the_workspace_without_input_or_secrets(call, workspace, monkeypatch):
    monkeypatch.setenv("RESPOOL_TOKEN", "dummy")
    assert await call("shell", command='pwd; cat; echo "[$RESPOOL_TOKEN]" >&2') == f"{workspace}\n[]\n"
    assert await call("shell", command="true") == "(no output)"


@pytest.mark.parametrize(("ending", "message"), [("exit 3", "exit code 3"), ("kill -9 0", "signal 9")])
async def test_a_failure_is_an_error_and_keeps_the_output(call, ending, message):
    with pytest.raises(ToolError, match=message):
        await call("shell", command=f"echo before; {ending}")
    assert text_of(call.output) == "before\n"


async def test_a_command_gets_the_limit_on_open_files_that_the_server_was_given(call, monkeypatch):
    monkeypatch.setattr("respool.processes.open_files.INHERITED_LIMIT", 256)
    assert await call("shell", command="ulimit -Sn") == "256\n"


async def test_bytes_that_are_not_text_are_cleaned(call):
    assert await call("shell", command=r"printf 'a\0b\377\355\240\275 \303'; printf '\251'") == "a�b���� é"


async def test_a_flood_keeps_its_head_and_tail(call):
    text = await call("shell", command="echo first; yes | head -c 30000000; echo last")
    assert text.startswith("first\ny\n")
    assert text.endswith("y\nlast\n")
    assert f"{30_000_011 - MAX_OUTPUT_BYTES} bytes of output were not kept" in text
    assert len(text) < MAX_OUTPUT_BYTES + 100


async def test_a_time_out_ends_all_that_the_command_started(call, scope):
    with pytest.raises(ToolError, match="timed out after 1 s"):
        await call("shell", command="sleep 300 & echo $!; wait", timeout=1)
    assert not lives(int(text_of(call.output)))


async def test_a_cancelled_call_keeps_its_output_and_leaves_nothing_running(call, scope):
    running = asyncio.create_task(call("shell", command="sleep 300 & echo $!; wait"))
    pid = int(await soon(lambda: text_of(call.output)))
    assert await scope.processes.of_session(1) == []
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not lives(pid)


async def test_a_background_process_outlives_its_call_and_may_go_on_printing(call, scope, workspace):
    server = "until [ -e go ]; do sleep 0.02; done; seq 200000; touch done; sleep 300"
    command = f"({server}) & seq 50000"
    printed = "".join(f"{number}\n" for number in range(1, 50_001))
    assert await call("shell", command=command) == printed
    (workspace / "go").touch()
    await soon((workspace / "done").exists)
    [background] = await scope.processes.of_session(1)
    assert (background.command, background.run_id, len(background.output)) == (command, 2, TAIL_BYTES)
    assert text_of(call.output) == printed
    await scope.processes.end(1, background.id)
    assert not any(map(lives, background.pids))


async def test_calls_at_once_each_get_all_of_their_own_output(call):
    texts = await asyncio.gather(*(call("shell", command=f"sleep 300 & echo {n}") for n in range(12)))
    assert texts == [f"{n}\n" for n in range(12)]


async def test_a_command_that_cannot_start_says_why(call, workspace):
    with pytest.raises(ToolError, match="too long"):
        await call("shell", command="#" * 3_000_000)
    workspace.rename(workspace.with_name("moved"))
    with pytest.raises(ToolError, match=r"could not start.*No such file"):
        await call("shell", command="true")
