"""A background response goes on after its server has stopped or died."""

import signal
import socket
import threading
from contextlib import suppress

import httpx2
import openai
import pytest

from tests.responses.test_background import again, until_delta
from tests.scripted import Call, Failure, Reply
from tests.support.compacting import SUMMARY, WINDOW, answer_with, chain, is_summary, say, turns
from tests.support.conformance import check_events
from tests.support.forking import ForkedServer
from tests.support.helpers import contents, eventually, image, png, user
from tests.support.server import Answer
from tests.tools.test_mcp import http_server

CUT = Reply("Once upon a time.", chunk=4, stall_after=1)
CALC = {"type": "mcp", "server_label": "calc", "allowed_tools": ["add", "hang"]}
HISTORY = {"type": "respool:history"}
ADD, SEARCH = Call("calc__add", {"a": 2, "b": 3}), Call("history_search", {"query": "go"})
DIES_BEFORE_THE_FIRST_STEP = """
import runpy, signal
from respool.agents.builtin.loop import BuiltinAgent
BuiltinAgent.run = lambda agent, turn: signal.raise_signal(signal.SIGKILL)
runpy.run_module("respool", run_name="__main__")
"""


@pytest.fixture(scope="module")
def calc():
    """One MCP server for all, since it takes longer to start than we do."""
    with socket.create_server(("127.0.0.1", 0)) as listener, http_server(listener):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


@pytest.fixture
def process(provider, database, tmp_path, calc):
    config = tmp_path / "config.toml"
    config.write_text(
        f'drain_seconds = 0\ncontext_window = {WINDOW}\nmcp.calc = {{url = "{calc}", token_env = "CALC"}}'
    )
    flags = ("--upstream", provider.url, "--model", "scripted", "--config", str(config))
    with ForkedServer(tmp_path / "data", *flags, database=database, CALC="dummy-token") as server:
        yield server


def deploy(process, fate=signal.SIGKILL):
    process.process.send_signal(fate)
    process.wait()
    process.start()


def ended(server, made):
    eventually(lambda: server.sdk.responses.retrieve(made["id"]).status != "in_progress")
    return Answer(server.get(f"/v1/responses/{made['id']}"), None, None)


def text_in(events):
    assert events[-1]["type"] == "response.completed"
    return "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")


def unknown_usage(server):
    return [tokens is None for (tokens,) in server.rows("SELECT input_tokens FROM ledger ORDER BY id")]


@pytest.mark.parametrize("fate", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_step_that_was_cut_is_begun_afresh(process, provider, with_key, fate):
    holder = with_key(process, "shop", max_usd=5)
    first = holder.ask("one")
    body = {
        "input": [user([image(png()), {"type": "input_text", "text": "go"}])],
        "previous_response_id": first["id"],
        "tools": [HISTORY],
        "tool_choice": "required",
        "max_tool_calls": 1,
        "user": "ann",
        "background": True,
    }
    gate = threading.Event()
    provider.script(Reply("Looking. ", [SEARCH], chunk=3), CUT)
    provider.script(Reply("Again. ", [SEARCH], chunk=3, gate=gate), Reply("The end.", chunk=3))
    with holder.sdk.responses.create(**body, stream=True, extra_headers={"Idempotency-Key": "k"}) as stream:
        heard = []
        while not heard or heard[-1]["delta"] != "Once":
            heard += until_delta(stream)
        deploy(process, fate)
        with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
            list(stream)  # it must not look like an end
    holder.connect(process.url, holder.sdk.api_key)
    made = heard[0]["response"]
    rest = holder.sdk.responses.retrieve(made["id"], stream=True, starting_after=len(heard) - 1)
    gate.set()
    notice, *rest = [event.to_dict(mode="json") for event in rest]

    whole = again(holder, made["id"])
    kept = whole[: -len(rest)]
    assert (notice["code"], f"after {len(kept) - 1}." in notice["message"]) == ("step_restarted", True)
    assert (kept, whole[len(kept) :]) == (heard[: len(kept)], rest)
    assert again(holder, made["id"], starting_after=len(kept) - 1) == rest
    assert again(holder, made["id"], starting_after=notice["sequence_number"]) == rest
    check_events([event | {"sequence_number": number} for number, event in enumerate(whole)])
    done = ended(holder, made)
    assert (done, done.warnings) == (whole[-1]["response"], ["model_not_priced", "resumed"])
    assert done.text == text_in(whole) == "Looking. Again. The end."
    assert len({heard[-1]["item_id"], *(item["id"] for item in done["output"])}) == 6
    assert "`max_tool_calls` is 1" in done["output"][3]["error"]["content"]

    assert provider.requests[3].body == provider.requests[2].body
    assert unknown_usage(process) == [False, False, True, False, False]
    assert process.rows("SELECT COUNT(*) FROM ledger WHERE owner_id != 0 AND user_digest IS NOT NULL") == [
        (4,)
    ]
    assert made["id"] in holder.post({"Idempotency-Key": "k"}, **body, stream=True).text
    assert holder.ask("next", done).session == first.session
    assert not process.rows("SELECT 1 FROM resumable UNION SELECT 1 FROM budget_holds")


@pytest.mark.parametrize("way", ["chain", "conversation", "resent", "trimmed"])
def test_input_that_no_model_has_answered_is_kept_once(server, provider, way):
    options = {"conversation": server.sdk.conversations.create().id} if way == "conversation" else {}
    options["headers"] = {"X-Session-Id": "named"} if way == "trimmed" else None
    history, last = [], None

    def ask(text, **more):
        history.append(
            user(text if text != "three" else [image(png()), {"type": "input_text", "text": text}])
        )
        given = {"resent": history, "trimmed": history[-3:]}.get(way, history[-1:])
        return server.ask(given, last if way == "chain" else None, **options, **more)

    for text in ("one", "two"):
        last = ask(text)
        history += last["output"]
    provider.script(CUT, Reply("done"))
    made = ask("three", background=True)
    provider.wait_for_requests(3)
    server.restart()
    last = ended(server, made)
    assert provider.requests[3].body == provider.requests[2].body
    history += last["output"]
    assert ask("four").session == made.session
    said = [entry["text"] for entry in server.entries(made.session)]
    assert said == ["one", "ok", "two", "ok", "three", "done", "four", "ok"]


@pytest.mark.parametrize(
    ("fate", "approval"), [(signal.SIGKILL, "never"), (signal.SIGKILL, "always"), (signal.SIGTERM, "always")]
)
def test_a_tool_that_was_cut_never_runs_again(process, provider, tmp_path, fate, approval):
    log, tools = tmp_path / "log", [CALC | {"require_approval": approval}]
    provider.script(Reply(calls=[ADD, Call("calc__hang", {"log": str(log)}), ADD]))
    made = process.ask("go", tools=tools, background=True)
    if approval == "always":
        yes = {"type": "mcp_approval_response", "approve": True}
        answers = [yes | {"approval_request_id": item["id"]} for item in ended(process, made)["output"]]
        made = process.ask(answers, made, tools=tools, background=True)
    eventually(log.exists)
    deploy(process, fate)
    done = ended(process, made)
    assert done["error"] is None, process.log
    assert [item["status"] for item in done["output"]] == ["completed", "failed", "completed", "completed"]
    _, _, before, cut, after = contents(provider.requests[-1])
    assert (before, after, "unknown" in cut or "stopped while it ran" in cut) == ("5", "5", True)
    assert (log.read_text().count("started"), unknown_usage(process)) == (1, [False, False])


def test_a_server_that_is_stopping_finishes_its_call_and_begins_no_other(serve, provider):
    server, gate = serve(drain_seconds=20), threading.Event()
    provider.script(Reply(calls=[SEARCH], gate=gate))
    made = server.ask("go", tools=[HISTORY], background=True)
    provider.wait_for_requests(1)
    stopping = threading.Thread(target=server.stop)
    stopping.start()
    eventually(lambda: server.http.is_closed or not_ready(server))
    gate.set()
    stopping.join()
    assert len(provider.requests) == 1
    server.start()
    assert [item["status"] for item in ended(server, made)["output"]] == ["completed", "completed"]
    assert unknown_usage(server) == [False, False]


def test_it_is_picked_up_before_its_first_step(process, provider):
    process.stop()
    command = process.command
    process.command = [command[0], "-c", DIES_BEFORE_THE_FIRST_STEP, *command[3:]]
    process.start()
    with suppress(httpx2.TransportError):
        process.post({"Idempotency-Key": "k"}, input="go", stream=False, background=True)
    assert (process.wait(), provider.requests) == (-signal.SIGKILL, [])
    process.command = command
    process.start()
    made = process.ask("go", background=True, headers={"Idempotency-Key": "k"})
    assert (ended(process, made).warnings, contents(provider.requests[-1])) == (["resumed"], ["go"])
    assert unknown_usage(process) == [False]


def not_ready(server):
    try:
        return server.http.get("/ready").status_code == 503
    except httpx2.TransportError:
        return True


def test_summaries_and_retries_are_billed_once_and_a_compaction_is_kept(process, provider):
    answer_with(provider)
    last = chain(process, 8)
    settings = {"context_management": [{"type": "compaction", "compact_threshold": 1500}]}
    provider.script(Reply(SUMMARY, stall_after=0), Reply(SUMMARY), Failure(503, retry_after=20), CUT)
    made = process.ask(say(8), last, background=True, **settings)
    provider.wait_for_requests(9)
    deploy(process)  # in the summary
    provider.wait_for_requests(11)
    eventually(lambda: process.rows("SELECT 1 FROM resumable WHERE model IS NULL"))
    deploy(process)  # in the wait for a retry
    provider.wait_for_requests(12)
    deploy(process)  # in the answer
    done = ended(process, made)
    assert [item["type"] for item in done["output"]] == ["compaction", "message"]
    assert [is_summary(request) for request in provider.requests[8:]] == [True, True, False, False, False]
    assert (len(process.compactions(made.session)), SUMMARY in str(turns(provider)[-1].messages)) == (1, True)
    assert unknown_usage(process)[8:] == [True, False, True, False]


def test_a_response_that_kills_its_server_is_given_up(process, provider):
    provider.respond = lambda request: CUT
    made = process.ask("go", background=True)
    for count in range(1, 5):
        provider.wait_for_requests(count)
        deploy(process)
    assert ended(process, made)["error"]["type"] == "resume_limit"
    assert (len(provider.requests), unknown_usage(process)) == (4, [True] * 4)
    rest = process.http.get(f"/v1/responses/{made['id']}?stream=true&starting_after=30000005").text
    assert "event: response.failed" in rest


@pytest.mark.sqlite_only
@pytest.mark.parametrize("command", ["sessions", "keys revoke shop --yes", "sessions delete {} --yes"])
def test_a_command_leaves_it_for_the_next_server(server, provider, cli, with_key, command):
    provider.script(CUT)
    made = with_key(server, "shop").ask("go", background=True)
    provider.wait_for_requests(1)
    server.stop()
    cli(*command.format(made.session).split())
    assert len(provider.requests) == 1
    server.start()
    if "delete" in command:
        assert not server.rows("SELECT 1 FROM resumable")
    elif "revoke" in command:
        assert (ended(server, made)["error"]["type"], len(provider.requests)) == ("invalid_api_key", 1)
    else:
        assert (ended(server, made).text, unknown_usage(server)) == ("ok", [True, False])
