"""`respool stop`."""

import pytest

from respool.store.folder import address_in
from tests.support.native import Session, held_back, in_a_tool, is_alive, shell

pytestmark = pytest.mark.usefixtures("here")


def test_it_takes_this_folders_run_and_then_the_only_one(cli, server, provider, session, here, monkeypatch):
    assert cli("stop", "--json", status=1).json["error"]["code"] == "run_not_found"
    (here.parent / "other").mkdir()
    other, _ = held_back(provider, Session.create(server, here.parent / "other"))
    run, pid = in_a_tool(provider, session, here)
    queued = session.start("next")

    monkeypatch.chdir(here.parent)
    listed = cli("stop", status=1).err
    assert session.id[:12] in listed
    assert other["session_id"][:12] in listed
    assert "empty" in cli("stop", "", status=1).err

    monkeypatch.chdir(here)
    stopped = cli("stop")
    assert (run.now()["status"], is_alive(pid), other.now()["status"]) == ("stopped", False, "running")
    assert "On hold: 1 queued message" in stopped.err
    assert f"No run is in progress in {session.id[:12]}" in cli("stop", session.id, status=1).err
    assert "Withdrew" in cli("stop", queued["id"]).out
    assert cli("stop", "--json").json == other.now()
    assert other.now()["status"] == "stopped"


def test_a_run_that_waits_is_shown_and_stopped_without_a_server(cli, serve, provider, here):
    provider.script(shell("touch made"))
    server = serve()
    Session.create(server, here).say("go")
    server.stop()
    assert "touch made" in cli("approve", "--dry-run").out
    assert cli("stop", "--json").json["status"] == "stopped"
    assert "No run waits" in cli("approve", "--yes", status=1).err
    assert address_in(cli.data) is None
    assert not (cli.data / "server.log").exists()
