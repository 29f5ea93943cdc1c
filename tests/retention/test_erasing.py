"""Delete means gone, and clean-up never takes what can still be reached."""

import asyncio
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from respool.store.sqlite.database import SqliteDatabase
from tests.retention.support import heavy, holds, noise, titles
from tests.rewind.support import prompts, state_of, turn
from tests.scripted import Reply
from tests.support.commands import Commands
from tests.support.helpers import eventually
from tests.support.native import Session, shell


@pytest.mark.sqlite_only
def test_deleted_text_is_in_no_file_with_retention_off(process, provider, tmp_path):
    """Each secret is too short to be compressed, so it would show."""
    secrets = [f"zq{name}x" for name in ("said", "ran", "file", "title", "rule", "label", "path", "key")]
    (folder := tmp_path / "zqpathx").mkdir()
    (folder / "a").write_text("zqfilex")
    kept = Session.create(process)
    kept.say("zqkeptx")
    session = Session.create(
        process, folder, approval="auto", title="zqtitlex", instructions="zqrulex", key="zqkeyx"
    )
    provider.script(shell("echo zqranx | tee b"), Reply("done"))
    session.say("zqsaidx")
    session.do("/checkpoints", label="zqlabelx")
    session.rewind(session.checkpoints()[0]["id"])
    assert process.get("/api/search", q="zqsaidx")["data"]
    assert all(holds(process.data, secret) for secret in secrets)
    total = process.usage()

    process.http.delete(session.path)
    eventually(lambda: not any(holds(process.data, secret[1:]) for secret in secrets))
    assert (process.usage(), len(process.get("/api/search", q="zqkeptx")["data"])) == (total, 1)


def test_a_fork_keeps_what_it_shares_with_a_deleted_parent(provider, session, folder):
    server, first = session.server, turn(provider, session, "echo 1 > a")
    fork = Session(server, session.do("/fork"))
    turn(provider, fork, "echo 2 > a")
    session.say("only the parent's")
    assert server.http.delete(session.path).json()["forks"] == [fork.id]
    server.do("/api/gc")
    assert (first["status"], prompts(fork)) == ("completed", ["echo 1 > a", "echo 2 > a"])
    assert server.get("/api/search", q="parent")["data"] == []
    fork.rewind(fork.checkpoints()[0]["id"])
    assert (folder / "a").read_text() == "1\n"

    server.http.delete(fork.path)
    server.do("/api/gc")
    assert server.rows("SELECT (SELECT COUNT(*) FROM entries), (SELECT COUNT(*) FROM blobs)") == [(0, 0)]


def test_clean_up_beside_running_sessions(server, provider, tmp_path):
    def work(name):
        (folder := tmp_path / name).mkdir()
        session, states = Session.create(server, folder, approval="auto"), []
        for number in range(6):
            states.append(
                (
                    session.say(f"echo {number} > same; echo {name} > {number}")["checkpoint_id"],
                    state_of(folder),
                )
            )
            server.http.delete(Session(server, session.do("/fork")).path)
        for checkpoint_id, state in states:
            session.rewind(checkpoint_id)
            assert state_of(folder) == state

    provider.respond = lambda request: (
        shell(last["content"]) if (last := request.messages[-1])["role"] == "user" else Reply("ok")
    )
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, name) for name in "abc"]
        while not all(worker.done() for worker in workers):
            server.do("/api/gc")
    assert [worker.result() for worker in workers] == [None] * 3
    assert server.do("/api/doctor")["ok"]


@pytest.mark.sqlite_only
def test_a_clean_up_that_is_killed_at_any_step_loses_nothing_and_is_finished(
    serve, provider, folder, tmp_path, monkeypatch
):
    """A copy of the data folder, taken before a step, is what a crash at that step would have left."""
    monkeypatch.setattr("respool.sessions.node.lifecycle.keep_clean", lambda runtime: asyncio.sleep(0))
    monkeypatch.setattr("respool.sessions.node.lifecycle.keep_indexed", lambda runtime: asyncio.sleep(0))
    server = serve()
    doomed = Session.create(server, folder, approval="auto")
    turn(provider, doomed, "echo 1 > a")
    fork = Session(server, doomed.do("/fork"))
    turn(provider, doomed, "echo zqgonex > b")
    server.get("/api/search", q="echo")
    server.http.delete(doomed.path)
    erase, steps, wrecks = SqliteDatabase.erase, count(), []

    def crash_and_erase(db, work):
        wrecks.append(tmp_path / f"wreck{next(steps)}")
        subprocess.run(["cp", "-a", server.data, wrecks[-1]], check=True)
        return erase(db, work)

    with monkeypatch.context() as patch:
        patch.setattr(SqliteDatabase, "erase", crash_and_erase)
        server.do("/api/gc")
    assert len(wrecks) > 8
    for wreck in wrecks:
        cli = Commands(wreck)
        assert cli("doctor", "--json").json["ok"]
        assert "echo 1 > a" in cli("show", fork.id).out
        cli("gc")
        assert not holds(wreck, "qgonex")


@pytest.mark.sqlite_only
def test_a_backup_of_a_live_server_is_a_data_folder(server, cli, tmp_path, monkeypatch):
    session = heavy(server, tmp_path, "a")
    cli("backup", tmp_path / "local")
    cli("backup", tmp_path / "remote", "--url", server.url, env={"RESPOOL_TOKEN": server.settings["token"]})
    assert "not empty" in cli("backup", tmp_path / "local", status=1).err
    Session.create(server, title="later")
    for name in ("local", "remote"):
        server.stop()
        server.data = server.settings["data"] = tmp_path / name
        server.start()
        assert (titles(server), server.do("/api/doctor")["ok"]) == (["a"], True)
        assert prompts(session) == [noise(200_000, "a")]


@pytest.mark.sqlite_only
def test_doctor_names_each_kind_of_damage(server, cli, tmp_path):
    heavy(server, tmp_path, "a", files=1000, text=1000)
    assert "ok  blobs" in cli("doctor").out
    server.get("/api/search", q="ok")
    server.stop()
    with closing(sqlite3.connect(server.data / "respool.db")) as database, database:
        database.execute("UPDATE blobs SET data = x'0001' WHERE id = 1")
        database.execute("UPDATE entries SET payload = x'01' WHERE id = 1")
        database.execute("UPDATE checkpoints SET entry_id = 99 WHERE entry_id IS NOT NULL")
        database.execute("UPDATE search_data SET block = x'ffffffffffff' WHERE id > 10")

    def faulty(*flags):
        return [
            check["name"]
            for check in cli("doctor", "--json", *flags, status=1).json["checks"]
            if check["faults"]
        ]

    assert {"references", "entries", "blobs", "search index"} <= set(faulty())
    assert faulty("--rebuild-index") == ["references", "entries", "blobs"]
