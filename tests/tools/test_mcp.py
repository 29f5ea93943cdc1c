import asyncio
import base64
import re
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from respool.config import Settings
from respool.tools.base import OutcomeUnknown, ToolError
from respool.tools.mcp import McpServers
from respool.tools.mcp.names import tool_name
from tests.processes.support import ENV, lives, owner, soon
from tests.support.helpers import eventually, png
from tests.tools.support import Caller, text_of

pytestmark = pytest.mark.anyio

COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


@asynccontextmanager
async def servers_of(**mcp):
    servers = McpServers(Settings(mcp=mcp))
    try:
        yield servers
    finally:
        await servers.close()


@contextmanager
def http_server(listener):
    descriptor = listener.fileno()
    with subprocess.Popen([*COMMAND, str(descriptor)], pass_fds=[descriptor], env=ENV) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
async def call():
    """One stdio server for the tests that leave it as it was."""
    own = {"command": COMMAND, "env": {"Mode": "test"}, "secret_env": {"KEY": "FOR_DEMO"}}
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FOR_DEMO", "RESPOOL_TOKEN", "OPENAI_API_KEY"):
            patch.setenv(name, "dummy-secret")
        async with servers_of(demo=own) as servers:
            yield Caller(await servers.tools())


async def test_tools_come_sorted_with_their_descriptions_and_schemas(call):
    tools = call.toolbox.tools
    assert [tool.name for tool in tools] == sorted(tool.name for tool in tools)
    add = tools[0]
    assert (add.name, add.server, add.remote_name) == ("demo__add", "demo", "add")
    assert (add.description, add.effect) == ("Add two numbers.", "execute")
    assert await call("demo__add", a=2, b=3) == "5"
    with pytest.raises(ToolError, match="`a`"):
        await call("demo__add", a="two", b=3)


async def test_a_tool_with_an_illegal_name_can_be_called(call):
    [odd] = [tool for tool in call.toolbox.tools if tool.remote_name == "files/list.all"]
    assert odd.name.startswith("demo__files_list_all_")
    assert await call(odd.name) == "odd"


async def test_images_and_structured_content_reach_the_model(call):
    text = await call("demo__report", image=base64.b64encode(png(3, 2)).decode())
    assert text == 'Here it is.\n[Content of type audio/wav, which cannot be shown]\n{"rows": 3}'
    assert call.output.parts()[1].pixels == (3, 2)


async def test_a_long_line_with_unicode_separators_arrives_whole(call):
    assert await call("demo__repeat", text="é\u2028", times=200_000) == "é\u2028" * 200_000


async def test_a_tools_own_error_keeps_its_text(call):
    with pytest.raises(ToolError) as raised:
        await call("demo__fail")
    assert not isinstance(raised.value, OutcomeUnknown)
    assert "no such city" in text_of(call.output)


async def test_a_child_gets_only_its_own_secret_and_cannot_echo_it(call):
    names = ["Mode", "KEY", "FOR_DEMO", "RESPOOL_TOKEN", "OPENAI_API_KEY"]
    values = await asyncio.gather(*(call("demo__variable", name=name) for name in names))
    assert values == ["test", "[FOR_DEMO]", "unset", "unset", "unset"]


async def test_a_cancelled_call_is_cancelled_on_the_server(call, tmp_path):
    log = tmp_path / "log"
    calling = asyncio.create_task(call("demo__hang", log=str(log)))
    await soon(log.exists)
    calling.cancel()
    await soon(lambda: "cancelled" in log.read_text())
    assert await call("demo__add", a=1, b=1) == "2"


async def test_a_server_that_dies_in_a_call_is_restarted_and_the_call_is_not_rerun(tmp_path):
    async with servers_of(demo={"command": COMMAND}) as servers:
        call = Caller(await servers.tools())
        first = (await call("demo__pids")).split()
        with pytest.raises(OutcomeUnknown, match=r"unknown.*exited with code 7"):
            await call("demo__crash", log=str(tmp_path / "log"))
        assert "exited with code 7" in servers.problems["demo"]
        assert not any(lives(int(pid)) for pid in first)
        assert tuple(await servers.tools()) == call.toolbox.tools
        second = (await call("demo__pids")).split()
        assert servers.problems == {}
    assert (tmp_path / "log").read_text() == "ran\n"
    assert not any(lives(int(pid)) for pid in second)
    with pytest.raises(ToolError, match="did not run"):
        await call("demo__add", a=1, b=1)


async def test_servers_that_cannot_be_reached_are_problems_and_not_failures(monkeypatch):
    monkeypatch.setenv("FOR_DEMO", "dummy-secret")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with servers_of(
            missing={"command": "no-such-program --flag"},
            dying={
                "command": ["sh", "-c", "echo bad key $KEY >&2; exit 3"],
                "secret_env": {"KEY": "FOR_DEMO"},
            },
            silent={"command": "sleep 300", "start_seconds": 0.3},
            keyless={"command": "true", "secret_env": {"KEY": "NOT_SET_ANYWHERE"}},
            refusing={"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"},
        ) as servers:
            assert await servers.tools() == []
            assert servers.problems == {
                "missing": "it cannot be started: no-such-program: No such file or directory",
                "dying": "it exited with code 3: bad key [FOR_DEMO]",
                "silent": "it did not answer within 0.3 s",
                "keyless": "the variable NOT_SET_ANYWHERE is not set",
                "refusing": "HTTP request failed: ConnectError",
            }


async def test_only_named_servers_start_and_a_failing_one_is_tried_ever_more_seldom(tmp_path):
    def logging(name):
        return {"command": ["sh", "-c", f"echo >> {name}"], "cwd": tmp_path}

    async with servers_of(used=logging("used"), unused=logging("unused")) as servers:
        began = time.monotonic()
        while not (tmp_path / "used").exists() or len((tmp_path / "used").read_text()) < 3:
            await servers.tools(["used", "gone from the settings"])
            await asyncio.sleep(0.01)
        assert time.monotonic() - began >= 0.25 + 0.5
    assert not (tmp_path / "unused").exists()


async def test_closing_ends_a_server_that_is_still_starting(tmp_path):
    async with servers_of(
        slow={"command": ["sh", "-c", "echo $$ > pid; sleep 300"], "cwd": tmp_path}
    ) as servers:
        listing = asyncio.create_task(servers.tools())
        pid = await soon(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    assert await listing == []
    assert not lives(int(pid))


async def test_an_http_server_gets_its_token_and_is_found_again_after_a_crash(monkeypatch, tmp_path):
    monkeypatch.setenv("FOR_WEB", "dummy-token")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web = {"url": url, "token_env": "FOR_WEB", "headers": {"X-Team": "blue"}, "call_seconds": 2}
        async with servers_of(web=web, stranger={"url": url}) as servers:
            with http_server(listener):
                call = Caller(await servers.tools())
                assert servers.problems == {"stranger": "it answered HTTP 401; check `token_env`"}
                assert await call("web__header", name="x-team") == "blue"
                with pytest.raises(OutcomeUnknown, match="did not answer within 2 s"):
                    await call("web__hang", log=str(tmp_path / "hung"))
                with pytest.raises(OutcomeUnknown):
                    await call("web__crash", log=str(tmp_path / "log"))
            with http_server(listener):
                await asyncio.to_thread(httpx2.get, url, timeout=60, trust_env=False)
                assert await call("web__add", a=2, b=2) == "4"
            listener.close()
            with pytest.raises(ToolError, match="did not run"):
                await call("web__add", a=2, b=2)
    assert (tmp_path / "log").read_text() == "ran\n"


OWNER = """
import asyncio, sys
from respool.config import Settings
from respool.tools.mcp import McpServers
from tests.tools.support import Caller

async def main():
    await McpServers(Settings()).tools()
    print("mcp" in sys.modules)
    servers = McpServers(Settings(mcp={"demo": {"command": sys.argv[1:]}}))
    print(await Caller(await servers.tools())("demo__pids"))
    await asyncio.sleep(300)

asyncio.run(main())
"""


def test_the_sdk_is_imported_on_first_use_and_children_die_with_a_killed_server():
    with owner(OWNER, *COMMAND) as server:
        assert server.stdout.readline() == "False\n"
        pids = [int(pid) for pid in server.stdout.readline().split()]
        assert [lives(pid) for pid in pids] == [True, True]
    eventually(lambda: not any(map(lives, pids)))


NAMES = st.text("ab_-1.é", max_size=4) | st.text(max_size=90)


@given(st.sets(st.tuples(NAMES, NAMES), max_size=30))
def test_any_names_become_legal_and_stay_apart(pairs):
    pairs |= {("a_", "b"), ("a", "_b"), ("a__b", "c"), ("a", "b__c"), ("a", "b.c"), ("a", "b_c")}
    names = {tool_name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


@pytest.mark.parametrize(
    "own", [{}, {"command": "a", "url": "http://127.0.0.1/mcp"}, {"command": "a", "token_env": "T"}]
)
def test_a_server_needs_the_settings_of_exactly_one_transport(own):
    with pytest.raises(ValidationError, match="`url`"):
        Settings(mcp={"demo": own})
