"""Every data folder that was kept opens whole, and can be worked on."""

import json

import pytest

from respool.store.migrations.migrate import bundled_scripts
from tests.compatibility.kept import KEPT, SETTINGS, as_far_as, unpacked
from tests.doors.clients import ChatClient
from tests.rewind.support import state_of, texts
from tests.support.compacting import SUMMARY
from tests.support.native import Run, Session

pytestmark = pytest.mark.sqlite_only


@pytest.fixture(params=sorted(path.name for path in KEPT.iterdir()))
def facts(request, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/respool.db").write_bytes(unpacked(KEPT / request.param / "respool.db"))
    return json.loads(unpacked(KEPT / request.param / "facts.json"))


def test_the_current_format_has_been_kept():
    assert (KEPT / str(len(bundled_scripts()))).is_dir(), "run python -m tests.compatibility.keeping"


def test_it_reads_as_it_did(facts, serve):
    server = serve(**SETTINGS)
    for path, old in facts["answers"].items():
        if old.get("status") == "waiting":
            del old["updated_at"]  # picking its run up again counts as use
        assert as_far_as(server.http.get(path).json(), old) == old, path
    assert server.do("/api/doctor")["ok"]


def test_work_goes_on(facts, serve, provider, tmp_path):
    server = serve(**SETTINGS)
    assert server.ask("Go on.", {"id": facts["response"]})["status"] == "completed"
    assert SUMMARY in provider.requests[-1].text
    assert server.ask("Hello.", headers={"Authorization": f"Bearer {facts['secret']}"}).text == "ok"
    assert Run(server, {"id": facts["waiting"]}).now().answer()["status"] == "completed"
    session = Session(server, {"id": facts["session"]})
    session.do("/fork", checkpoint_id=facts["checkpoint"], workspace=str(tmp_path / "new"))
    assert (texts(tmp_path / "new"), (tmp_path / "new/d/link").read_text()) == ({"note": "first"}, "first")


def test_a_resent_history_still_finds_its_session(facts, serve):
    """In a format from before such histories, it is stored as a new one."""
    resent = facts.get("resent", {"history": []})
    client = ChatClient(serve(**SETTINGS))
    client.history = resent["history"]
    session = client.say("Go on.").session
    assert client.say("And on.").session == resent.get("session", session)


def test_its_checkpoints_rewind(facts, serve, tmp_path):
    server = serve(**SETTINGS)
    session, folder = Session(server, {"id": facts["session"]}), tmp_path / "here"
    # The folder that it worked in was not kept, so a fork makes it again.
    session.do("/fork", checkpoint_id=facts["checkpoint"], workspace=str(folder))
    server.do("/api/workspaces/relocate", path=str(folder), **{"from": session.get()["workspace"]})
    before, points = state_of(folder), session.checkpoints()
    session.rewind(next(each["id"] for each in points if each["label"] == "changed"))
    assert texts(folder) == {"note": "second"}
    emptied = session.rewind(points[0]["id"])
    assert (state_of(folder), emptied["uncovered"], emptied["git"]) == ({}, [], None)
    session.rewind(facts["checkpoint"])
    assert state_of(folder) == before
