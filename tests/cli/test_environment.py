"""A run gets the environment of the command that asked for it."""

import base64
import os
import subprocess
import sys
from unittest import mock

from respool.client.local import LocalClient
from respool.store.folder import address_in, keep_server_alive
from tests.scripted import Reply
from tests.support.native import Run, Session, error_of, shell
from tests.support.remnants import files_holding
from tests.support.server import Server, clean_environment

PRINT = shell('echo "profile=$AWS_PROFILE"')


def local(server, profile):
    address = address_in(server.data)
    with mock.patch.dict(os.environ, AWS_PROFILE=profile, UNPRINTED="never-stored", ODD="caf\udce9=\n"):
        return LocalClient(address.url, address.secret)


def profiles(session):
    return [text.strip().removeprefix("profile=") for _, text in session.results()]


def test_a_background_server_lends_no_terminal_the_environment_of_another(
    terminal, provider, folder, tmp_path
):
    data = tmp_path / "data"
    usual = {"RESPOOL_DATA": str(data), "RESPOOL_UPSTREAM": provider.url, "RESPOOL_MODEL": "scripted"}
    provider.script(*[PRINT, Reply("done")] * 4)
    with keep_server_alive(data):
        for profile in ("prod", "staging"):
            subprocess.run(
                [sys.executable, "-m", "respool", "run", "--yes", "go"],
                env=clean_environment(tmp_path)
                | usual
                | {"AWS_PROFILE": profile, "UNPRINTED": "never-stored"},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                check=True,
            )
        page = Server(data)
        page.connect(address_in(data).url, address_in(data).secret)
        with page.http:
            second, first = (Session(page, each) for each in page.get("/api/sessions")["data"])
            assert second.say("from the page").answer()["warnings"] == []
            assert (profiles(first), profiles(second)) == (["prod"], ["staging", "staging"])
            fresh = Session.create(page, folder, approval="auto")
            assert [each["code"] for each in fresh.say("go")["warnings"]] == ["no_environment"]
            assert profiles(fresh) == [""]
        assert not files_holding(data, "never-stored")


def test_queued_steered_and_resumed_runs_have_the_right_environment(server, provider, folder):
    session = Session.create(server, folder)
    provider.script(*[PRINT, Reply("done")] * 3)
    with local(server, "a") as a, local(server, "b") as b, local(server, "c") as c:
        runs = [a.create_run(session.id, "first", wait=True), b.create_run(session.id, "queued")]
        c.create_run(session.id, "steering", mode="steer")
    for run in runs:
        Run(server, {"id": run.id}).wait().answer()
    parked = session.say("parked")
    server.restart()
    with local(server, "d") as d, local(server, "e") as e:
        d.answer_approval(parked["id"], parked["pending_approvals"][0]["call_id"], "allow", wait=True)
        provider.script(PRINT, PRINT, Reply("done"))
        stopped = d.stop_run(d.create_run(session.id, "stopped", wait=True).id)
        Run(server, {"id": e.resume_run(stopped.id).id}).wait().answer()
    printed = profiles(session)
    assert [*printed[:3], printed[4]] == ["a", "b", "d", "e"]


def test_only_a_local_command_lends_one_and_never_to_a_key(server, session, provider, folder, with_key):
    sent = {"Respool-Environment": base64.b64encode(b"AWS_PROFILE=x").decode()}
    assert error_of(session.post("/runs", sent, input="go")) == (403, "local_only")
    broken = {"Respool-Environment": "?", "Authorization": f"Bearer {address_in(server.data).secret}"}
    assert error_of(session.post("/runs", broken, input="go")) == (400, "invalid_environment")
    holder = with_key(server, "ada", workspaces=[str(folder)], tools=["*"])
    theirs = Session.create(holder, folder, approval="auto")
    provider.script(PRINT, Reply("done"))
    with local(server, "the-operators") as client:
        client.create_run(theirs.id, "go", wait=True)
    assert profiles(theirs) == [os.environ.get("AWS_PROFILE", "")]
