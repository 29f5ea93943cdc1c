"""Retention takes what it was allowed to, in the promised order, and nothing else."""

import os
import time
from types import SimpleNamespace

import pytest

from respool.history import ids
from tests.retention.support import MB, change, heavy, removed, size_of, titles
from tests.rewind.support import prompts, turn
from tests.support.helpers import eventually
from tests.support.native import Session, error_of, held_back


@pytest.mark.sqlite_only
def test_without_a_policy_or_enforce_no_history_goes(server, tmp_path):
    heavy(server, tmp_path, "a")
    report = server.do("/api/gc", max_bytes="1kb")
    assert (titles(server), report["removed"], report["budget_met"]) == (["a"], [], False)
    assert "only with `enforce`" in report["warnings"][0]["message"]
    assert server.do("/api/gc", enforce=True)["removed"] == []
    assert server.get("/api/storage")["bytes"] == size_of(server)


def test_the_order_under_pressure(server, provider, tmp_path):
    made = {name: heavy(server, tmp_path, name) for name in ("old", "pinned", "archived", "running", "new")}
    change(made["archived"], archived=True)
    change(made["pinned"], pinned=True)
    run, gate = held_back(provider, made["running"])
    before = size_of(server)
    plan = server.do("/api/gc", max_bytes=1, enforce=True, dry_run=True)
    order = [("snapshots", "archived"), ("session", "archived"), ("snapshots", "old"), ("snapshots", "new")]
    assert removed(plan) == [*order, ("session", "old"), ("session", "new")]
    assert (len(titles(server)), size_of(server), plan["budget_met"]) == (5, before, False)

    done = server.do("/api/gc", max_bytes=1, enforce=True)
    assert (titles(server), done["budget_met"]) == (["pinned", "running"], False)
    assert done["bytes_after"] == size_of(server) == pytest.approx(plan["bytes_after"], rel=0.15)
    gate.set()
    assert run.wait()["status"] == "completed"


def test_it_stops_at_the_high_water_mark_and_a_checkpoint_without_files_still_rewinds(server, tmp_path):
    old, new = (heavy(server, tmp_path, name, files=3 * MB) for name in ("old", "new"))
    done = server.do("/api/gc", max_bytes="6 MB", enforce=True)
    assert [(each["kind"], each["session_id"]) for each in done["removed"]] == [("snapshots", old.id)]
    assert size_of(server) <= 0.8 * 6 * MB
    assert all(each["snapshot"] for each in new.checkpoints())
    start = old.checkpoints()[0]
    assert error_of(server.http.get(f"/api/checkpoints/{start['id']}/diff")) == (409, "snapshot_gone")
    old.rewind(start["id"], scope="conversation")
    assert (old.entries(), old.say("on")["status"]) == ([], "completed")


def test_unreferenced_data_goes_first_and_may_be_enough(server, provider, session, folder):
    first = turn(provider, session, "echo 1 > a")
    (folder / "big").write_bytes(os.urandom(5 * MB))
    server.get(f"/api/checkpoints/{first['checkpoint_id']}/diff")  # takes a snapshot that nothing keeps
    checkpoints = session.checkpoints()
    done = eventually(
        lambda: (
            (report := server.do("/api/gc", max_bytes="3MB", enforce=True, dry_run=True))["budget_met"]
            and report
        )
    )
    assert removed(done) == [("unreferenced", None)]
    assert removed(server.do("/api/gc", max_bytes="3MB", enforce=True)) == [("unreferenced", None)]
    assert (size_of(server) < MB, session.checkpoints()) == (True, checkpoints)


@pytest.mark.slow
def test_a_cap_on_checkpoints_trims_the_oldest_and_frees_their_bytes(serve, provider, folder):
    server = serve(retention={"max_checkpoints": 25})
    session = Session.create(server, folder, approval="auto")
    runs = [turn(provider, session, f"head -c 200000 /dev/urandom > f; echo {n} > n") for n in range(40)]
    before = server.do("/api/gc")["bytes_after"]
    done = server.do("/api/gc", enforce=True)
    assert [each["id"] for each in session.checkpoints()] == [run["checkpoint_id"] for run in runs[-25:]]
    assert before - done["bytes_after"] > 14 * 200_000
    assert len(prompts(session)) == 40

    undo = session.rewind(runs[15]["checkpoint_id"])["undo_checkpoint_id"]
    assert (folder / "n").read_text() == "15\n"
    labelled = session.do("/checkpoints", label="keep")["id"]
    for n in range(26):
        session.say(f"more {n}")
    server.do("/api/gc", enforce=True)
    assert [each["id"] for each in session.checkpoints()[:-25]] == [undo, labelled]
    session.rewind(undo)
    assert (folder / "n").read_text() == "39\n"


@pytest.mark.parametrize("policy", [{"max_age": "30D"}, {"max_sessions": 2}, {}])
def test_age_and_count_are_enforced_in_the_background(policy, server, serve, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ids, "time", SimpleNamespace(time_ns=lambda: time.time_ns() - 35 * 86400 * 10**9))
        change(Session.create(server, title="pinned"), pinned=True)
        Session.create(server, title="old")
    Session.create(server, title="new")
    server.stop()
    server = serve(retention=policy | {"mode": "Enforce"})
    if not policy:
        server.do("/api/gc", enforce=True)
    eventually(lambda: titles(server) == (["new", "pinned"] if policy else ["new", "old", "pinned"]))


def test_warn_mode_only_says_what_it_would_remove(server, tmp_path, caplog):
    session = heavy(server, tmp_path, "a", files=2 * MB)
    server.settings["retention"] = {"max_disk_bytes": "1 MiB"}
    server.restart()
    eventually(lambda: "its mode is `warn`" in caplog.text)
    assert all(each["snapshot"] for each in session.checkpoints())


def test_the_command_asks_before_it_removes_history(server, cli, tmp_path):
    heavy(server, tmp_path, "a", files=2 * MB)
    asked = cli("gc", "--max-bytes", "1 KiB", "--enforce", status=1)
    assert ("max_disk_bytes" in asked.out, "--yes" in asked.err, titles(server)) == (True, True, ["a"])
    assert "500MB" in cli("gc", "--max-bytes", "lots", status=1).err
    cli("gc", "--max-bytes", "1GB", "--enforce")
    assert titles(server) == ["a"]
    met = cli("gc", "--max-bytes", "2MB", "--enforce", "--yes")
    assert ("snapshots" in met.out, titles(server)) == (True, ["a"])
    unmet = cli("gc", "--max-bytes", "1", "--enforce", "--yes", status=1)
    assert (titles(server), "cannot be met" in unmet.out + unmet.err) == ([], True)
