"""Our parsers, on damaged input. They may refuse it, but not crash, hang, swell or leave a session unusable."""

import json
import resource
import sqlite3
import sys
import time
from contextlib import suppress
from random import Random

import psutil
import pytest

from respool.tools import commands
from tests.agents.conftest import bench_for  # noqa: F401
from tests.agents.setups import names
from tests.agents.taping import stand_in, steps_of, write_tape
from tests.faults.effort import seeds
from tests.faults.mutating import damaged, mutated
from tests.faults.story import WIRES
from tests.scripted import Call, Raw, Reply
from tests.support.helpers import WEATHER, image, png, user
from tests.support.native import Session
from tests.transcripts.keeping import FIXTURES, write_files

MEMORY_CAP = 2**30
RICH = Reply("Looking.", [Call("weather", {"city": "Oslo"})] * 2, reasoning="Hm.", chunk=6, cached=1)
SHELL_PIECES = [*"'\"\\$`;&|<>(){}[]*?#~= \t\n!", "&&", "$(", "${", "2>&1", "/dev/null", "ls", "x", "é", "\0"]


@pytest.fixture(autouse=True)
def capped(caplog):
    """The server runs in this process. Whatever it logs as an error is a fault of its own."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and limits[0] == resource.RLIM_INFINITY:
        resource.setrlimit(
            resource.RLIMIT_DATA, (psutil.Process().memory_info().data + MEMORY_CAP, limits[1])
        )
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)
    for record in caplog.get_records("call"):
        if record.levelname == "ERROR":
            raise record.exc_info[1] if record.exc_info else AssertionError(record.getMessage())


def frames_of(server, provider, wire):
    """What the provider streams for `RICH`, fetched with the request that the server has just sent it."""
    server.ask("hi", tools=[WEATHER])
    provider.script(RICH)
    path, last = {"chat": "chat/completions", "anthropic": "messages"}.get(wire, wire), provider.requests[-1]
    stream = server.http.post(f"{provider.url}/{path}", content=last.raw, headers=dict(last.headers)).text
    return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data: {")]


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("wire", WIRES)
def test_provider_streams(serve, provider, wire, seed):
    random, server = Random(seed), serve(wire=wire)
    frames = frames_of(server, provider, wire)
    for _ in range(40):
        data = "".join(f"data: {json.dumps(frame)}\n\n" for frame in mutated(frames, random)).encode()
        provider.reset()
        provider.script(Raw([damaged(data, random) if random.random() < 0.2 else data]))
        print(data)
        reply = server.post(input="hi", tools=[WEATHER], stream=random.random() < 0.5)
        assert reply.status_code in (200, 400)
        if session_id := reply.headers.get("x-session-id"):
            session = Session(server, {"id": session_id})
            # A provider gets its own damaged fields back, and may refuse them. Another model gets none.
            assert (session.say("go on")["error"] or {}).get("code") in (None, "provider_rejected")
            server.http.patch(session.path, json={"model": "another"})
            assert session.say("go on")["error"] is None


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("agent", names())
def test_agent_lines(bench_for, tmp_path, agent, seed):  # noqa: F811
    random, tape = Random(seed), tmp_path / "tape.jsonl"
    steps = [
        {name: mutated(said, random) for name, said in step.items()}
        if step.keys() & {"stdout", "event"} and random.random() < 0.08
        else step
        for step in steps_of(agent)
    ]
    bench = bench_for(agent, **stand_in(agent, "replay", write_tape(tape, steps), tmp_path))
    run, patience = bench.open("ask").start("question-1"), time.monotonic() + 2.5
    decisions = iter(["allow", "deny"])
    while (run := run.now())["status"] in ("queued", "running", "waiting"):
        if time.monotonic() > patience:  # the damage may have taken the end of the turn
            run.post("/stop")
        for approval in run["pending_approvals"]:
            run.post("/approvals", call_id=approval["call_id"], decision=next(decisions, "deny"))
        time.sleep(0.02)
    fork = Session(bench.server, bench.session.do("/fork", agent="builtin"))
    assert fork.say("go on")["error"] is None
    assert bench.server.do("/api/doctor")["ok"]


def damaged_files(files, folder, random):
    with suppress(
        TypeError, AttributeError, ValueError, OverflowError, sqlite3.Error
    ):  # no such file can exist
        write_files({path: mutated(content, random) for path, content in files.items()}, folder)
    for file in folder.rglob("*.*"):
        if file.is_file() and random.random() < 0.15:
            file.write_bytes(damaged(file.read_bytes(), random))
    return folder


def own_export(server, provider):
    provider.script(RICH)
    answer = server.ask([user([image(png())])], tools=[WEATHER])
    server.ask(answer.outputs("rain", "sun"), answer)
    path = f"/api/sessions/{answer.session}"
    rows = [json.loads(line) for line in server.http.get(f"{path}/export").iter_lines()]
    server.http.delete(path)
    server.do("/api/gc")
    return {"export.jsonl": rows}


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize("name", ["respool", *sorted(path.stem for path in FIXTURES.iterdir())])
def test_importers(server, provider, cli, tmp_path, name, seed):
    random = Random(seed)
    files = (
        own_export(server, provider)
        if name == "respool"
        else json.loads((FIXTURES / f"{name}.json").read_text())
    )
    for attempt in range(4):
        (folder := tmp_path / f"source-{attempt}").mkdir()
        report = cli("import", damaged_files(files, folder, random), "--json", status=None).json
        for session in (Session(server, each) for each in report["sessions"]):
            server.http.patch(session.path, json={"archived": False, "model": "scripted"})
            assert session.say("go on")["error"] is None
            assert server.http.get(f"{session.path}/export", params={"format": "markdown"}).status_code == 200
            server.http.delete(session.path)
        server.do("/api/gc")
    assert server.do("/api/doctor")["ok"]


@pytest.mark.parametrize("seed", seeds(1))
def test_shell_lines(seed):
    """A short piece that is repeated up to the limit is what makes a careless pattern take for ever."""
    random = Random(seed)
    for attempt in range(3000):
        line = "".join(random.choices(SHELL_PIECES, k=random.randint(1, 8)))
        line *= 1 if attempt % 30 else commands.MAX_LENGTH // len(line)
        assert all(command.words and command.words[0] is not None for command in commands.parse(line) or ())
        assert sum(map(len, commands.loose_words(line))) <= len(line)
