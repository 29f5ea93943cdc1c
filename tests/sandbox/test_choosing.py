"""Which sandbox a session gets: its own, the server's default, and its key's floor."""

import pytest

from tests.scripted import Reply
from tests.support.native import Session, error_of


def mode(session):
    return session.get()["sandbox"]


def change(session, sandbox):
    return session.server.http.patch(session.path, json={"sandbox": sandbox})


def test_a_session_keeps_the_mode_that_it_got(serve, folder):
    server = serve(sandbox="workspace")
    default, strict = (
        Session.create(server, folder),
        Session.create(server, folder, sandbox="offline", key="k"),
    )
    assert (mode(default), mode(Session.create(server, sandbox="off"))) == ("workspace", "off")
    assert [strict.do("/fork", **body)["sandbox"] for body in ({}, {"sandbox": "off"})] == ["offline", "off"]
    assert strict.do("/reset")["sandbox"] == "offline"
    server.stop()
    later = Session(serve(), {"id": default.id})
    assert (mode(later), change(later, None).json()["sandbox"]) == ("workspace", "off")


def test_a_known_key_gives_no_session_with_less_than_was_asked_for(server):
    made = Session.create(server, key="k", sandbox="workspace")
    assert Session.create(server, key="k", sandbox="off").id == made.id
    refused = server.http.post("/api/sessions", json={"key": "k", "sandbox": "offline"})
    assert error_of(refused) == (409, "sandbox_differs")


def test_a_keys_floor_holds_everywhere_and_for_its_older_sessions(server, with_key, cli, folder):
    holder = with_key(server, "ci", workspaces=[str(folder)], sandbox="workspace")
    session = Session.create(holder, folder)
    for refused in (
        holder.http.post("/api/sessions", json={"sandbox": "off"}),
        change(session, "off"),
        change(Session(server, {"id": session.id}), "off"),
        session.post("/fork", sandbox="off"),
    ):
        assert error_of(refused) == (403, "sandbox_required")
        assert "at least the sandbox workspace" in refused.text
    assert (mode(session), change(session, None).json()["sandbox"]) == ("workspace", "workspace")
    cli("keys", "change", "ci", "--sandbox", "Offline")
    assert (mode(session), "sandbox: offline" in cli("keys").out) == ("offline", True)


@pytest.mark.parametrize(
    ("exported", "default", "imported"), [("offline", "off", "offline"), ("off", "workspace", "workspace")]
)
def test_an_import_keeps_it_but_cannot_loosen_the_default(
    server, provider, cli, tmp_path, exported, default, imported
):
    session = Session.create(server, sandbox=exported)
    provider.script(Reply("Hello"))
    session.say("Hi")
    (tmp_path / "export.jsonl").write_text(cli("export", session.id).out)
    cli.data = tmp_path / "elsewhere"
    cli("import", tmp_path / "export.jsonl", env={"RESPOOL_SANDBOX": default})
    assert [each["sandbox"] for each in cli("sessions", "--json").json["data"]] == [imported]
