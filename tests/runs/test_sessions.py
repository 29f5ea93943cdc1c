from concurrent.futures import ThreadPoolExecutor

import pytest

from respool.history.runs import TRANSITIONS, Status
from tests.support.helpers import contents
from tests.support.native import Session, error_of, held_back, in_a_tool, is_alive, shell

KEY = "agent:main:telegram:direct:42"


def listed(server, **filters):
    return [session["title"] for session in server.get("/api/sessions", **filters)["data"]]


def change(session, **changes):
    return session.server.http.patch(session.path, json=changes)


def test_the_title_comes_from_the_first_message_without_a_model_call(provider, server):
    session = Session.create(server)
    session.say("  Fix the\nlogin page ")
    session.say("And the logout.")
    assert session.get()["title"].startswith("Fix the")
    assert len(provider.requests) == 2


def test_a_key_finds_one_session_also_for_requests_that_arrive_together(server):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: Session.create(server, key=KEY).id, range(8)))
    assert [session["id"] for session in server.get("/api/sessions", key=KEY)["data"]] == list(ids)
    assert error_of(change(Session.create(server), key=KEY)) == (409, "key_in_use")


def test_a_reset_stops_and_archives_the_session_and_gives_its_key_a_fresh_one(provider, server, folder):
    old = Session.create(server, folder, key=KEY, approval="auto", instructions="Be brief.")
    run, pid = in_a_tool(provider, old, folder)
    queued = old.start("later")
    fresh = Session(server, old.do("/reset"))
    assert (run.now()["status"], queued.now()["reason"], is_alive(pid)) == ("stopped", "withdrawn", False)
    assert (old.get()["archived"], old.get()["key"]) == (True, None)
    assert Session.create(server, key=KEY).id == fresh.id
    assert (fresh.get()["instructions"], fresh.get()["workspace"]) == ("Be brief.", str(folder))
    fresh.say("hello")
    assert contents(provider.requests[-1])[1:] == ["hello"]


def test_a_rotation_takes_the_key_along(serve):
    server = serve(context_window=8000)
    old = Session.create(server, key=KEY)
    for turn in range(6):
        old.say(f"{turn} " + "word " * 500)
    successor = old.do("/compact", rotate=True)["session_id"]
    assert successor != old.id
    assert Session.create(server, key=KEY).id == successor


def test_pages_hold_every_session_once_with_the_last_used_first(server):
    made = [Session.create(server, title=str(number)) for number in range(7)]
    made[2].say("hi")
    seen, page = [], {"has_more": True}
    while page["has_more"]:
        page = server.get("/api/sessions", limit=3, **({"after": seen[-1]["id"]} if seen else {}))
        seen += page["data"]
    assert "".join(session["title"] for session in seen) == "2654310"


def test_filters(provider, server, folder):
    Session.create(server, folder, title="100% done")
    change(Session.create(server, title="pinned"), pinned=True)
    change(Session.create(server, title="archived"), archived=True)
    _, gate = held_back(provider, Session.create(server, title="busy"))
    assert listed(server) == ["busy", "pinned", "100% done"]
    assert listed(server, archived="true") == ["archived"]
    assert listed(server, pinned=True) == ["pinned"]
    assert listed(server, busy=True) == ["busy"]
    assert listed(server, workspace=str(folder)) == listed(server, q="% DONE") == ["100% done"]
    assert listed(server, q="_") == []
    gate.set()


def test_a_change_leaves_the_rest_alone_and_counts_from_the_next_run(provider, server):
    session = Session.create(server, title="old", instructions="Be brief.")
    changed = change(session, title="new\x00", model="other").json()
    assert (changed["title"][:3], changed["instructions"]) == ("new", "Be brief.")
    session.say("hi")
    assert provider.requests[-1].body["model"] == "other"


def test_an_archived_session_takes_no_input_and_a_busy_one_is_not_archived(provider, session):
    run, gate = held_back(provider, session)
    assert error_of(change(session, archived=True)) == (409, "session_busy")
    gate.set()
    run.wait()
    change(session, archived=True)
    assert error_of(session.post("/runs", input="hi")) == (409, "session_archived")
    change(session, archived=False)
    assert session.say("hi")["status"] == "completed"


def test_deleting_ends_the_run_and_keeps_only_the_bill(provider, session, folder):
    server = session.server
    run, pid = in_a_tool(provider, session, folder)
    entry = session.entries()[0]["id"]
    assert server.http.delete(session.path).json()["deleted"]
    assert not is_alive(pid)
    for path in (session.path, run.path, f"/api/entries/{entry}", f"{session.path}/events"):
        assert server.http.get(path).status_code == 404
    assert (listed(server), server.usage()["calls"]) == ([], 1)


@pytest.mark.parametrize(
    "workspace", ["/", "{}/..", "{}/link", "{}/missing", "{}/file", "{}/data", "{}/a\0b"]
)
def test_a_workspace_must_be_a_folder_under_a_root(server, tmp_path, workspace):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    (tmp_path / "file").touch()
    reply = server.http.post("/api/sessions", json={"workspace": workspace.format(tmp_path)})
    assert (reply.status_code // 100, reply.json()["error"]["param"]) == (4, "workspace")
    assert listed(server) == []


@pytest.mark.parametrize("field", ["agent", "approval", "aproval", "limits"])
def test_a_bad_setting_is_named(server, field):
    reply = server.http.post("/api/sessions", json={field: "nonsense"})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, field)


def test_entries_come_in_pages_without_tool_output(provider, session):
    for turn in range(12):
        provider.script(*([shell("echo secret-output")] if turn == 11 else []))
        session.say(f"turn {turn}")
    page = session.get("/entries")
    assert sum(entry["kind"] == "user" for entry in page["data"]) >= 10
    assert "text" not in next(entry for entry in page["data"] if entry["kind"] == "tool_result")
    newer = session.get("/entries", limit=5)
    older = session.get("/entries", before=newer["data"][0]["id"], limit=100)
    assert (newer["has_more"], older["has_more"]) == (True, False)
    assert older["data"] + newer["data"] == session.entries()


def test_the_docs_show_the_table_of_run_states(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "api.md").read_text()
    for status, following in TRANSITIONS.items():
        row = f"| `{status}` | {', '.join(f'`{each}`' for each in Status if each in following)} |"
        assert status.is_final or row in page
