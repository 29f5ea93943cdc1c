"""Other people's clients, unchanged, against a real server."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.agents.codex.setup import configure, shell
from tests.agents.setups import programs
from tests.scripted import Call, Reply
from tests.support.helpers import contents
from tests.support.server import TOKEN
from tests.tools.test_mcp import COMMAND

EXAMPLES = Path(__file__).parents[2] / "examples"
real = pytest.mark.real_clients


@pytest.fixture(autouse=True)
def model(provider):
    """It looks the weather up once, and otherwise repeats all that it was told."""

    def respond(request):
        last = request.messages[-1]
        if last["role"] == "user" and "weather in Oslo" in last["content"] and request.body.get("tools"):
            return Reply(calls=[Call("weather", {"city": "Oslo"})])
        return Reply(f"Heard: {request.text[-300:]}", chunk=20)

    provider.respond = respond


def run(*command, home, **variables):
    environment = {
        "HOME": str(home),
        "PATH": f"{programs()}:{os.defpath}",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    done = subprocess.run(
        command,
        env=environment | variables,
        cwd=home,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "heard"),
    [
        ("tools.py", "Rain in Oslo."),
        ("conversation.py", "Heard: I live in Lisbon."),
        ("background.py", "Heard: Tell me a story."),
        ("websocket.py", "I live in Lisbon."),
        pytest.param("agents_sdk.py", "Rain in Oslo.", marks=real),
        pytest.param("node.mjs", "I live in Lisbon.", marks=real),
    ],
)
def test_an_example(name, heard, process, tmp_path):
    if name.endswith(".mjs"):
        (tmp_path / "node_modules").symlink_to(programs().parent / "sdk/node_modules")
    program = sys.executable if name.endswith(".py") else "node"
    variables = {"OPENAI_BASE_URL": f"{process.url}/v1", "OPENAI_API_KEY": TOKEN, "MODEL": "scripted"}
    assert heard in run(program, shutil.copy(EXAMPLES / name, tmp_path), home=tmp_path, **variables)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


def async_client(server):
    return openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=TOKEN, _strict_response_validation=True)


@real
def test_the_agents_sdk(process, provider):
    import agents

    async def converse():
        client = async_client(process)
        agent = agents.Agent(
            "Guide", model=agents.OpenAIResponsesModel("m", client), tools=[agents.function_tool(weather)]
        )
        first = await agents.Runner.run(agent, "What is the weather in Oslo?", auto_previous_response_id=True)
        streamed = agents.Runner.run_streamed(agent, "And?", previous_response_id=first.last_response_id)
        assert [event async for event in streamed.stream_events()]
        assert (
            provider.requests[-1].text.count("Rain in Oslo.") == 2
        )  # the result, and the answer that repeats it

        kept = agents.OpenAIConversationsSession(openai_client=client)
        await agents.Runner.run(agent, "What is the weather in Oslo?", session=kept)
        popped = [(await kept.pop_item())["type"] for _ in range(3)]
        assert (popped, len(await kept.get_items())) == (
            ["message", "function_call_output", "function_call"],
            1,
        )
        await kept.clear_session()

        store = agents.SQLiteSession("one")
        compacting = agents.OpenAIResponsesCompactionSession("one", store, client=client, model="gpt-5")
        for turn in range(11):
            await agents.Runner.run(
                agent, f"Never mention item {turn}." if turn == 0 else "word " * 300, session=compacting
            )
        assert (await store.get_items())[0]["type"] == "compaction"
        assert "Never mention item 0." in provider.requests[-1].text

    agents.set_tracing_disabled(True)
    asyncio.run(converse())


@real
@pytest.mark.parametrize("is_approved", [True, False])
@pytest.mark.parametrize("way", ["callback", "interruption"])
def test_the_agents_sdk_keeps_an_mcp_approval_in_a_conversation(way, is_approved, serve, provider):
    import agents

    async def converse():
        client = async_client(server)
        decide = (lambda request: {"approve": is_approved}) if way == "callback" else None
        tool = agents.HostedMCPTool({"type": "mcp", "server_label": "calc"}, decide)
        agent = agents.Agent("Guide", model=agents.OpenAIResponsesModel("m", client), tools=[tool])
        kept = agents.OpenAIConversationsSession(openai_client=client)
        result = await agents.Runner.run(agent, "Add.", session=kept)
        if way == "interruption":
            state = result.to_state()
            (state.approve if is_approved else state.reject)(*result.interruptions)
            await agents.Runner.run(agent, state, session=kept)
        await agents.Runner.run(agent, "More.", session=kept)

    server = serve(mcp={"calc": {"command": COMMAND}})
    provider.script(Reply(calls=[Call("calc__add", {"a": 2, "b": 3})]), Reply("Done."))
    agents.set_tracing_disabled(True)
    asyncio.run(converse())
    result = "5" if is_approved else "The user did not allow this call. It did not run."
    assert contents(provider.requests[-1]) == ["Add.", "", result, "Done.", "More."]


@real
@pytest.mark.parametrize(
    ("keeper", "mode"),
    [
        ("conversation", "generate"),
        ("conversation+client", "stream"),
        ("chain", "stream"),
        ("chain+client", "generate"),
        ("client", "generate"),
    ],
)
def test_vercels_ai_sdk_takes_two_tool_steps_a_turn(keeper, mode, server, provider, tmp_path):
    oslo, rome = (Call("weather", {"city": city}) for city in ("Oslo", "Rome"))
    provider.script(*[Reply("Hm.", [oslo]), Reply(calls=[rome]), Reply("Wet.")] * 2)
    (tmp_path / "node_modules").symlink_to(programs().parent / "sdk/node_modules")
    program = shutil.copy(Path(__file__).with_name("ai_sdk_responses.mjs"), tmp_path)
    variables = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": TOKEN}
    variables["CONVERSATION"] = server.sdk.conversations.create().id
    assert run("node", program, keeper, mode, home=tmp_path, **variables) == "Wet.\n"
    turn = ["What is the weather?", "Hm.", "Rain in Oslo.", "", "Rain in Rome."]
    heard = [text for text in contents(provider.requests[-1]) if "Be brief." not in text]
    assert heard == [*turn, "Wet.", *turn]


@real
def test_pydantic_ai(process, provider):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def converse():
        agent = Agent(
            OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=async_client(process))),
            tools=[weather],
        )
        first = await agent.run("What is the weather in Oslo?")
        chained = {"openai_previous_response_id": "auto"}
        async with agent.run_stream(
            "And?", message_history=first.all_messages(), model_settings=chained
        ) as second:
            assert "Rain in Oslo." in await second.get_output()

    asyncio.run(converse())
    assert [message["role"] for message in provider.requests[-1].messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


@real
@pytest.mark.parametrize("name", ["scripted", "gpt-5.5"])
def test_codex_runs_a_tool_through_us_to_a_chat_model(name, process, provider, tmp_path):
    configure(tmp_path, f"{process.url}/v1")
    patch = "*** Begin Patch\n*** Add File: made.txt\n+by-codex\n*** End Patch\n"
    call = Call("apply_patch", {"input": patch}) if name == "gpt-5.5" else shell("echo by-codex > made.txt")
    provider.script(Reply(calls=[call]), Reply("All done."))
    said = run(
        "codex",
        "exec",
        "--skip-git-repo-check",
        "--model",
        name,
        "Make it.",
        home=tmp_path,
        MOCK_API_KEY=TOKEN,
    )
    assert ("All done." in said, (tmp_path / "made.txt").read_text()) == (True, "by-codex\n")
    assert [(request.wire, request.refused) for request in provider.requests] == [("chat", None)] * 2
    assert process.stored() == {"ledger": 2}


@real
@pytest.mark.timeout(400)
def test_schemathesis_finds_no_server_error(process, provider, tmp_path):
    provider.respond = lambda request: Reply("ok")
    options = ("--checks=not_a_server_error", "--phases=examples,fuzzing", "--max-examples=20", "--seed=1")
    target = (f"{process.url}/openapi.json", "-H", f"Authorization: Bearer {TOKEN}")
    # A stream of events has no end to wait for, and a bridge's two long polls hold for 20 seconds or more.
    command = (
        Path(sys.executable).with_name("schemathesis"),
        "run",
        *target,
        "--exclude-path-regex=/(events|deliveries|lease)$",
    )
    assert "passed" in run(*command, *options, "--suppress-health-check=all", "--no-color", home=tmp_path)
    assert "Traceback" not in process.log
