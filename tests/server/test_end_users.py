"""End users: how a session and a call get one, and what is filtered and grouped by it."""

import csv
import io
import re
from collections import Counter

import pytest

from respool import Client
from respool.store.tables import end_users, ledger
from tests.support.helpers import eventually, user
from tests.support.native import Session
from tests.support.server import TOKEN


def calls_by(server, group_by, **params):
    groups = server.get("/api/usage", group_by=group_by, **params)["groups"]
    found = {tuple(group[name] for name in group_by.split(",")): group["calls"] for group in groups}
    assert len(found) == len(groups)
    return found


def listed(server, **params):
    return {each["id"] for each in server.get("/api/sessions", **params)["data"]}


def test_every_door_names_its_user(server):
    chat = {"model": "scripted", "messages": [user("hi")]}
    requests = {
        "a": ("responses", {"input": "hi", "user": "a"}),
        "b": ("responses", {"input": "hi", "user": "ignored", "safety_identifier": "b"}),
        "c": ("chat/completions", chat | {"user": "c"}),
        "d": ("chat/completions", chat | {"user": "ignored", "safety_identifier": "d"}),
        "e": ("messages", chat | {"max_tokens": 99, "metadata": {"user_id": "e"}}),
        "unstored": ("responses", {"input": "hi", "user": "unstored", "store": False}),
        "unstored chat": ("chat/completions", chat | {"user": "unstored chat", "store": False}),
        "embedding": ("embeddings", {"model": "scripted", "input": "hi", "user": "embedding"}),
    }
    for path, body in requests.values():
        server.do(f"/v1/{path}", **body)
    with server.sdk.responses.connect() as socket:
        socket.response.create(model="scripted", input="hi", safety_identifier="f")
        next(event for event in socket if event.type == "response.completed")
    assert calls_by(server, "user") == {(name,): 1 for name in [*requests, "f"]}
    assert sorted(each["user"] for each in server.get("/api/sessions")["data"]) == list("abcdef")


def test_what_is_made_from_a_session_keeps_its_user(server):
    session = Session.create(server, user="ann")
    for _ in range(4):
        session.say("words " * 3000)
    fork = server.do(f"{session.path}/fork")["id"]
    rotated = server.do(f"{session.path}/compact", rotate=True)["session_id"]
    fresh = server.do(f"/api/sessions/{fork}/reset")["id"]
    assert listed(server, user="ann", archived="any") == {session.id, fork, rotated, fresh}
    assert rotated != session.id
    assert calls_by(server, "user,purpose").keys() == {("ann", "turn"), ("ann", "summary")}


def test_a_call_is_billed_to_the_user_of_its_time(server):
    first = server.ask("hi", user="ann")
    server.ask("again", server.ask("more", first), user="bob")
    assert calls_by(server, "user", session=first.session) == {("ann",): 2, ("bob",): 1}
    assert server.http.patch(f"/api/sessions/{first.session}", json={"user": None}).json()["user"] is None
    assert (listed(server, user="ann"), server.usage(user="ann")["calls"]) == (set(), 2)


@pytest.mark.parametrize("name", ["=Zoë's %_ <b>", "x" * 300], ids=["odd", "long"])
def test_filters_take_a_name_exactly(server, name):
    with Client(server.url, token=TOKEN) as client:
        mine, other = (client.create_session(user=each) for each in (name, f"{name}2"))
        for each in (mine, other):
            client.create_run(each.id, "a heron", wait=True)
        for spelling in (name, mine.user):
            assert [each.id for each in client.list_sessions(user=spelling).data] == [mine.id]
            assert {hit.session_id for hit in client.search("heron", user=spelling).data} == {mine.id}
            (group,) = client.get_usage(user=spelling, group_by="user").groups
            assert (group.user, group.calls) == (mine.user, 1)
        assert not client.search("heron", user=name, session=other.id).data
    text = server.http.get("/api/usage", params={"group_by": "user,key", "user": name, "format": "csv"}).text
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["user"], row["key"]) == (mine.user.replace("=", "'="), "")
    for path in ("sessions", "search", "usage"):
        refusal, nul = (
            server.http.get(f"/api/{path}", params={"q": "a", "user": each}) for each in ("", "\0")
        )
        assert (refusal.status_code, refusal.json()["error"]["param"], nul.status_code) == (400, "user", 200)


@pytest.mark.parametrize("most_apart", [0, 500])
def test_a_shared_entry_is_found_in_the_session_of_the_user(server, monkeypatch, most_apart):
    monkeypatch.setattr("respool.sessions.manage.search.MAX_SESSIONS_APART", most_apart)
    session = Session.create(server, user="ann")
    session.say("a heron")
    fork = server.do(f"{session.path}/fork")["id"]
    server.http.patch(f"/api/sessions/{fork}", json={"user": "bob", "archived": True})
    session.say("another heron")

    def found(name):
        hits = server.get("/api/search", q="heron", user=name)["data"]
        return [hit["session_id"] for hit in hits if hit["kind"] == "user"]

    assert (found("ann"), found("bob"), found("cy")) == ([session.id] * 2, [fork], [])


@pytest.mark.parametrize("sum_every_rows", [1, 4, 512])
def test_groups_add_up_and_a_key_sees_its_own(server, with_key, folder, monkeypatch, sum_every_rows):
    monkeypatch.setattr(ledger, "SUM_EVERY_ROWS", sum_every_rows)
    callers = {name: with_key(server, name, workspaces=[str(folder)]) for name in ("shop", "bank")}
    calls = []
    for key, caller in (callers | {None: server}).items():
        Session.create(caller, folder, user="ann").say("hi")
        caller.ask("hi", user="ann", store=False)
        caller.ask("hi", store=False)
        made = [("ann", str(folder)), ("ann", None), (None, None)]
        calls += [{"key": key, "user": name, "workspace": path, "agent": "builtin"} for name, path in made]
    for caller, own in [(server, calls), (callers["shop"], calls[:3])]:
        for group_by in ("key", "user", "workspace", "user,agent", "workspace,key,user"):
            expected = Counter(tuple(call[name] for name in group_by.split(",")) for call in own)
            assert calls_by(caller, group_by) == expected
        for span in ({}, {"since": 1}):
            assert caller.usage(**span)["calls"] == len(own)
            assert caller.usage(user="ann", **span)["calls"] == len(own) * 2 // 3
        assert len(listed(caller, user="ann")) == len(own) // 3
    assert sum(calls_by(server, "day,session,user,workspace,key,model,purpose").values()) == len(calls)


def test_an_erased_name_leaves_a_group_of_its_own(server, with_key, monkeypatch):
    with_key(server, "shop").ask("hi", user="ann", store=False)
    monkeypatch.setattr(end_users, "note", lambda tx, name, owner_id: end_users.digest_of(name))
    for name in ("ann", "bob", "bob"):
        server.ask("hi", user=name, store=False)
    groups = calls_by(server, "user")
    assert groups.pop(("ann",)) == 1
    assert sorted(groups.values()) == [1, 2]
    assert all(re.fullmatch("erased:[0-9a-f]{12}", label) for (label,) in groups)
    assert server.usage(user="bob")["calls"] == 2


def test_a_deleted_session_keeps_its_cost_with_its_folder_but_not_the_path(server, folder):
    both = [Session.create(server, folder, user="ann") for _ in range(2)]
    for session in both:
        session.say("hi")

    def delete(session, left):
        assert server.http.delete(session.path).status_code == 200
        named = "SELECT 1 FROM sessions WHERE workspace IS NOT NULL OR end_user IS NOT NULL"
        eventually(lambda: len(server.rows(named)) == left)
        return calls_by(server, "user,workspace")

    assert delete(both[0], 1) == {("ann", str(folder)): 2}
    (((name, label), calls),) = delete(both[1], 0).items()
    assert (name, label[:7], calls) == ("ann", "erased:", 2)


def test_commands_and_an_export_carry_the_user(server, cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    cli("run", "--user", "bob", "a heron")
    session_id = cli("run", "--user", "ann", "--json", "a heron").json["session_id"]
    assert "another end user's" in cli("run", "-c", "--user", "bob", "hi", status=1).err
    assert re.fullmatch(r"Session .* User .*\n.* ann .*\n", cli("sessions", "--user", "ann").out)
    hits = cli("search", "heron", "--user", "ann", "--json").json["data"]
    assert {hit["session_id"] for hit in hits} == {session_id}
    assert re.search(
        r"\(token\) +ann +\S+project +1 ", cli("usage", "--user", "ann", "--by", "key,user,workspace").out
    )

    server.http.patch(f"/api/sessions/{session_id}", json={"user": "cy"})
    (tmp_path / "a.jsonl").write_text(cli("export", session_id).out)
    elsewhere = type(cli)(tmp_path / "elsewhere")
    monkeypatch.delenv("RESPOOL_DATABASE", raising=False)
    elsewhere("import", tmp_path / "a.jsonl")
    assert [each["user"] for each in elsewhere("sessions", "--json").json["data"]] == ["cy"]
    assert [each["user"] for each in elsewhere("usage", "--by", "user", "--json").json["groups"]] == ["ann"]
