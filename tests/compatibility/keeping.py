"""Writes a data folder with every kind of record, beside what the API says of it.

    python -m tests.compatibility.keeping    # once for each format that is released

A folder that has been kept is never written again.
"""

import json
import lzma
import os
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from respool.store.migrations.migrate import bundled_scripts
from tests.agents.taping import stand_in, tape_of
from tests.compatibility.kept import KEPT, SETTINGS
from tests.doors.clients import ChatClient
from tests.recording.terminal import FakePi
from tests.scripted import Call, Failure, Provider, Reply
from tests.support.commands import Commands
from tests.support.compacting import answer_with, chain
from tests.support.helpers import WEATHER, image, png, user
from tests.support.native import Session, shell, write
from tests.support.receiver import VARIABLES, Receiver
from tests.support.server import ThreadServer
from tests.transcripts.support import chat, save

# What a server has only while it is at some work, or only on PostgreSQL.
PASSING_TABLES = {"blob_holds", "rewinds", "leases", "loose_entries", "budget_holds", "resumable"}


def write_responses(server, provider, seen):
    thinking = {"tools": [WEATHER], "include": ["reasoning.encrypted_content"], "metadata": {"a": "b"}}
    provider.script(Reply("Looking.", [Call("weather", {"city": "Oslo"})], reasoning="Hm."))
    asked = server.ask([user([image(png(padding=5000))]), user("A heron?", id="msg_own")], **thinking)
    answered = server.ask(asked.outputs("rain"), asked, stream=True, headers={"Idempotency-Key": "once"})
    provider.script(Failure(500))
    failed, compacted = server.ask("And?", asked), chain(server, 9, answered, size=4000)
    conversation = server.do("/v1/conversations", items=[user("kept"), user("removed")])["id"]
    items = f"/v1/conversations/{conversation}/items"
    server.http.delete(f"{items}/{server.get(items)['data'][0]['id']}")
    seen += [items, *(f"/v1/responses/{each['id']}" for each in (asked, answered, failed, compacted))]
    seen.append(f"/v1/files/{server.sdk.files.create(file=('a.txt', b'A heron.'), purpose='user_data').id}")
    # Both are large enough to be stored in pieces.
    server.sdk.files.create(file=("large.txt", b"A crane. " * 2**17), purpose="user_data")
    server.do("/v1/conversations", items=[user("A crane. " * 2**18)])
    return compacted["id"]


def write_resent_history(server):
    client = ChatClient(server)
    return {"resent": {"session": client.say("An egret?").session, "history": client.history}}


def write_sessions(server, provider, folder):
    """Returns a checkpoint that has files, and a run that waits for an approval with another behind it."""
    session = Session.create(server, folder, approval="auto", key="main", instructions="Be brief.")
    provider.script(write("note", "first"), shell("seq 9000; mkdir d; ln -s ../note d/link"), Reply("done"))
    first = session.say("Write a note.")
    session.do("/pins", entry_id=session.entries("user")[0]["id"])
    provider.script(write("note", "second"))
    session.say("Change it.")
    session.do("/checkpoints", label="changed")
    session.rewind(first["checkpoint_id"])
    server.http.patch(Session(server, session.do("/fork")).path, json={"pinned": True})
    apart = Session(server, session.do("/fork", worktree=True))
    provider.script(write("merged", "from the fork"))
    apart.say("Write another.")
    apart.do("/merge")
    asking = Session.create(server)  # without a workspace, which another machine would lack
    provider.script(Reply(calls=[Call("history_search", {"query": "heron"})]))
    waiting = asking.say("Ask me.")
    asking.start([{"type": "input_text", "text": "And then this."}, image(png(padding=100))])
    return {"session": session.id, "checkpoint": first["checkpoint_id"], "waiting": waiting["id"]}


def write_a_recording_and_a_grant(server, provider, folder):
    folder.mkdir()
    agent = FakePi(server, folder)
    agent.turn("echo 1 > recorded")
    agent.die()
    provider.script(shell("touch granted"))
    Session.create(server, folder).say("Ask once.").answer(always=True, scope="project")


def write_the_rest(server, root):
    (folder := root / "project").mkdir()
    Session.create(server, folder, agent="pi").say("question-1").answer("allow").answer("deny")
    Commands(server.data)("import", save(root / "source/pi.jsonl", chat("imported", turns=2)))
    return server.do("/api/keys", name="ci", tools=["read"], max_usd="5")["secret"]


def write_what_a_product_has(server, folder):
    secret = server.do("/api/keys", name="app", requests_per_minute=100)["secret"]
    server.do("/api/budgets", name="each", user="*", max_usd="5")
    server.do("/web/sign-in", token=secret)
    server.http.cookies.clear()
    server.ask("Hello from Ann.", user="ann", headers={"Authorization": f"Bearer {secret}"})
    # As the Agents SDK does, which keeps a copy of a chain in a conversation.
    conversation = server.do("/v1/conversations")["id"]
    answer = server.ask("A stork?")
    items = [user("A stork?"), {"role": "assistant", "content": answer.text}]
    server.do(f"/v1/conversations/{conversation}/items", items=items)
    folder.mkdir()
    agent = FakePi(server, folder, "forgotten")
    agent.turn("echo 1 > forgotten")
    agent.die()
    server.http.patch(agent.session.path, json={"user": "bob"})
    server.http.delete("/api/users/bob").raise_for_status()


def write_a_schedule(server):
    """It is paused, so that what the API says of it does not depend on the day."""
    made = server.do("/api/schedules", input="A swan?", cron="0 9 * * MON", tz="Europe/Lisbon", paused=True)
    path = f"/api/schedules/{made['id']}"
    server.get(f"/api/runs/{server.do(f'{path}/run')['run_id']}", wait=True)
    return [path, f"{path}/firings"]


def write_what_a_bridge_has(server):
    server.http.put("/api/bridges/telegram/key", json={"holder": "kept"}).raise_for_status()
    server.do("/api/pairings/confirm", code=server.do("/api/pairings", bridge="telegram", sender="7")["code"])
    session = Session.create(server, key="agent:main:telegram:direct:7", budget={"max_usd": "5"})
    to = {"bridge": "telegram", "kind": "direct", "chat": "7", "reply_to": "1"}
    session.say("An ibis?", user="telegram:7", deliver=to)


def paths_in(server):
    yield from (
        "/api/keys",
        "/api/budgets",
        "/api/pairings",
        "/api/chats?bridge=telegram",
        "/api/usage?group_by=user",
        "/api/usage?group_by=model",
        "/api/search?q=heron",
    )
    for session in server.get("/api/sessions")["data"]:
        path = f"/api/sessions/{session['id']}"
        yield from (
            path + part for part in ("", "/runs", "/checkpoints", "/pins", "/branches", "/entries?limit=999")
        )
        yield from (f"/api/entries/{entry['id']}" for entry in server.entries(session["id"]))


def require_every_kind(database):
    with closing(sqlite3.connect(database)) as raw:
        tables = [
            name
            for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage")
        ]
        empty = {name for name in tables if not raw.execute(f"SELECT 1 FROM {name}").fetchone()}
    assert empty <= PASSING_TABLES, f"no row in {empty - PASSING_TABLES}"


@mock.patch("respool.store.tables.ledger.SUM_EVERY_ROWS", 16)
def keep(root, target):
    settings = SETTINGS | stand_in("pi", "replay", tape_of("pi"), root) | {"workspace_roots": [root]}
    with ExitStack() as stack:
        provider, receiver = stack.enter_context(Provider()), stack.enter_context(Receiver())
        receiver.status = 500  # so that its events stay
        stack.enter_context(mock.patch.dict(os.environ, VARIABLES))
        settings |= {"upstream": provider.url, "webhooks": {"app": receiver.settings()}}
        server = stack.enter_context(ThreadServer(root / "data", **settings))
        answer_with(provider)
        (folder := root / "notes").mkdir()
        paths = []
        facts = {"response": write_responses(server, provider, paths), "secret": write_the_rest(server, root)}
        write_a_recording_and_a_grant(server, provider, root / "recorded")
        write_what_a_product_has(server, root / "bobs")
        paths += write_a_schedule(server)
        write_what_a_bridge_has(server)
        facts |= write_resent_history(server) | write_sessions(server, provider, folder)
        facts["answers"] = {path: server.http.get(path).json() for path in [*paths, *paths_in(server)]}
    require_every_kind(root / "data/respool.db")
    target.mkdir(parents=True)
    (target / "respool.db.xz").write_bytes(lzma.compress((root / "data/respool.db").read_bytes()))
    (target / "facts.json.xz").write_bytes(lzma.compress(json.dumps(facts).encode()))


if __name__ == "__main__":
    if (target := KEPT / str(len(bundled_scripts()))).exists():
        sys.exit(f"{target} has been kept already.")
    with TemporaryDirectory(prefix="respool-") as root:
        keep(Path(root), target)
