import asyncio
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from tests.scripted import Call, Reply
from tests.support.disks import SmallDisk, needs_own_mounts
from tests.support.helpers import eventually, user
from tests.support.native import Run, Session, error_of, in_a_tool, is_alive, shell
from tests.support.server import ProcessServer

KEY = {"Idempotency-Key": "k"}


@needs_own_mounts
def test_new_work_is_refused_while_reading_stopping_and_deleting_work(provider, tmp_path, folder, request):
    disk = SmallDisk(tmp_path / "data", megabytes=8)
    server = ProcessServer(
        tmp_path / "data", "--upstream", provider.url, "--model", "scripted", program=disk.program
    )
    server.start()
    request.addfinalizer(server.stop)
    working, other, doomed = (
        Session.create(server, folder, approval="auto"),
        *map(Session.create, [server] * 2),
    )
    run, pid = in_a_tool(provider, working, folder)
    disk.fill(server)
    asked = len(provider.requests)
    for refused in (other.post("/runs", input="hi"), server.post(input="hi")):
        assert error_of(refused) == (503, "storage_unavailable")
    assert [entry["kind"] for entry in working.entries()] == ["user", "assistant"]
    assert (run.stop()["status"], is_alive(pid), working.outcomes()) == ("stopped", False, ["interrupted"])
    assert server.http.delete(doomed.path).status_code == 200
    assert (other.post("/runs", input="hi").status_code, len(provider.requests)) == (503, asked)

    disk.free(server)
    assert working.say("go on")["status"] == other.say("hi")["status"] == "completed"


@pytest.fixture
def disk(monkeypatch):
    """Its `is_full` says of each write whether it fails."""
    write, disk = Database.write, SimpleNamespace(is_full=lambda: False)

    def write_or_fail(self, work, **options):
        if not disk.is_full():
            return write(self, work, **options)
        failed = asyncio.get_running_loop().create_future()
        failed.set_exception(StorageUnavailable("No space left on device"))
        return failed

    monkeypatch.setattr(Database, "write", write_or_fail)
    monkeypatch.setattr("respool.sessions.runs.live.STORAGE_RETRY_SECONDS", 0.01)
    return disk


def test_whichever_write_fails_nothing_acknowledged_or_done_goes_unrecorded(provider, server, tmp_path, disk):
    provider.respond = lambda request: (
        shell("echo >> ran") if request.messages[-1]["content"] == "go" else Reply("ok")
    )
    for spared in count():
        (folder := tmp_path / str(spared)).mkdir()
        session = Session.create(server, folder, approval="auto")
        failing = iter([False] * spared + [True])
        disk.is_full = partial(next, failing, False)
        reply = session.post("/runs", input="go", wait=True)
        eventually(lambda session=session: session.get()["status"] == "idle")
        if list(failing):
            break
        if reply.status_code == 200:
            assert Run(server, reply.json()).now()["status"] == reply.json()["status"]
        else:
            assert error_of(reply) == (503, "storage_unavailable")
        assert session.say("again")["status"] == "completed"
        assert ("go" in [entry["text"] for entry in session.entries("user")]) == (reply.status_code == 200)
        assert (session.outcomes() == ["ok"]) == (folder / "ran").exists(), spared
    assert spared > 6
    assert not any(request.refused for request in provider.requests)


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/chat/completions", "/v1/messages"])
def test_a_retry_with_the_same_key_is_answered_once_there_is_room(provider, server, disk, path):
    body = {"input": "hi"} if "responses" in path else {"max_tokens": 9, "messages": [user("hi")]}
    provider.script(Reply("lost"), Reply("stored at last"))
    disk.is_full = lambda: bool(provider.requests)
    first = server.http.post(path, json=body, headers=KEY)
    disk.is_full = lambda: False
    eventually(lambda: not server.get("/api/sessions", busy=True)["data"])
    again = server.http.post(path, json=body, headers=KEY)
    assert (first.status_code, again.status_code, "stored at last" in again.text) == (503, 200, True)


def test_a_tool_whose_result_could_not_be_stored_does_not_run_again(provider, server, disk):
    body = {"input": "hi", "tools": [{"type": "mcp", "server_label": "respool"}]}
    provider.script(Reply(calls=[Call("history_search", {"query": "x"})]))
    disk.is_full = lambda: "entries" in server.stored()
    first = server.post(KEY, **body)
    disk.is_full = lambda: False
    eventually(lambda: not server.get("/api/sessions", busy=True)["data"])
    again = server.post(KEY, **body).json()
    assert (first.status_code, again["status"], len(provider.requests)) == (503, "failed", 1)
    assert "Whether it had its effect is unknown" in again["output"][0]["error"]["content"]
