"""Has the first release write every kind of data, on SQLite and on PostgreSQL. It runs in a copy of that release:

    git archive --prefix=release/ 39c05b5 | tar -x && cd release
    PYTHONPATH=src:. python ../tests/compatibility/released/write.py

So `respool` and `tests` below are the release's own. What it wrote is kept beside this file.
"""

import json
import os
import shutil
import subprocess
import tarfile
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.agents.bench import environment_for
from tests.agents.taping import stand_in, tape_of
from tests.compatibility import keeping
from tests.scripted import Call, Provider, Reply
from tests.support.commands import Commands
from tests.support.compacting import answer_with, chain
from tests.support.helpers import WEATHER, user
from tests.support.native import Session, shell
from tests.support.postgres import Cluster, query
from tests.support.server import ThreadServer
from tests.transcripts.keeping import FIXTURES, unpack

HERE = Path(__file__).parent
WIRES = ("chat", "anthropic", "responses")
AGENTS = ("pi", "codex", "opencode", "claude")


def write_more_responses(server, provider):
    """Signed reasoning on two wires, a sealed compaction that a client holds, and what ran apart or was deleted."""
    signed = {}
    for wire in ("anthropic", "responses"):
        provider.script(Reply("Looking.", [Call("weather", {"city": "Oslo"})], reasoning="Hm."))
        asked = server.ask(
            "A grebe?", model=f"by-{wire}/scripted", tools=[WEATHER], reasoning={"effort": "low"}
        )
        signed[wire] = {
            "id": asked["id"],
            "outputs": asked.outputs("rain"),
            "token": list(provider.issued)[-1],
        }
    long = chain(server, 4, size=4000)
    sealed = server.do("/v1/responses/compact", model="scripted", previous_response_id=long["id"])["output"]
    deleted = server.ask("A deleted one.")
    server.ask("Its child.", deleted)
    server.http.delete(f"/v1/responses/{deleted['id']}").raise_for_status()
    server.ask([user("Unstored.")], store=False)
    server.post(input="In the background.", background=True).raise_for_status()
    return {"signed": signed, "sealed": sealed, "deleted": deleted["id"], "issued": provider.issued}


def write_more_sessions(server, provider):
    """What belongs to a key, and what was stopped, compacted, reset, archived or deleted."""
    secret = server.do("/api/keys", name="revoked")["secret"]
    server.ask("By a key.", headers={"Authorization": f"Bearer {secret}"})
    server.http.delete("/api/keys/revoked").raise_for_status()
    session = Session.create(server, key="daily")
    provider.script(Reply(calls=[Call("history_search", {"query": "heron"})]))
    session.say("Stop me.").stop()
    for turn in range(4):
        session.say(f"Turn {turn}. " + "A plover. " * 400)
    Session(server, {"id": session.do("/compact", rotate=True)["session_id"]}).do("/reset")
    gone = Session.create(server)
    gone.say("Only my fork is left.")
    gone.do("/fork")
    server.http.delete(gone.path).raise_for_status()
    return {"revoked": secret}


def write_a_repository(server, provider, folder):
    """A turn that changes a large file, a binary one and a mode, in a folder that is kept too."""
    folder.mkdir()
    setup = """git init -q -b main --template= && echo ignored > .gitignore && echo 1 | tee ignored run gone
    yes a line | head -c 3000000 > large && git add -A && git -c user.name=T -c user.email=t@example.com commit -qm A"""
    subprocess.run(setup, shell=True, cwd=folder, check=True, capture_output=True)
    session = Session.create(server, folder, approval="auto")
    provider.script(
        shell("echo more >> large; printf '\\0\\377' > binary; chmod +x run; rm gone; mkdir empty")
    )
    session.say("Change the repository.")
    return {"repository": session.id}


def write_agents_and_imports(server, provider, root):
    (folder := root / "project").mkdir()
    for agent in AGENTS:
        environment = environment_for(agent, root / "home", provider.url) | {
            "PYTHONPATH": os.path.realpath("src")
        }
        with mock.patch.dict(os.environ, environment, clear=True):
            run = Session.create(server, folder, agent=agent).say("question-1")
            assert run["status"] == "waiting", run
            assert run.answer("allow").answer("deny")["status"] == "completed"
    for fixture in sorted(FIXTURES.glob("*.json")):
        Commands(server.data)("import", unpack(fixture.stem, root / "sources" / fixture.stem))


def write_all(server, provider, root):
    answer_with(provider)
    (root / "notes").mkdir()
    write_agents_and_imports(server, provider, root)
    paths = []
    facts = {"response": keeping.write_responses(server, provider, paths)}
    facts["secret"] = server.do("/api/keys", name="ci", tools=["read"], max_usd="5")["secret"]
    facts |= write_more_responses(server, provider)
    facts |= write_more_sessions(server, provider) | write_a_repository(server, provider, root / "repository")
    facts |= keeping.write_sessions(server, provider, root / "notes")
    listed = server.get("/api/sessions", limit=100)
    assert not listed["has_more"]
    paths += [
        "/api/keys",
        "/api/search?q=heron",
        *(f"/api/usage?group_by={by}" for by in ("model", "session")),
    ]
    for session in listed["data"] + server.get("/api/sessions", archived=True)["data"]:
        parts = ("", "/runs", "/checkpoints", "/pins", "/branches", "/entries?limit=999")
        paths += [f"/api/sessions/{session['id']}{part}" for part in parts]
        paths += [f"/api/entries/{entry['id']}" for entry in server.entries(session["id"])]
    facts["answers"] = {path: server.http.get(path).raise_for_status().json() for path in paths}
    asked = len(provider.requests)
    provider.script(Reply("never", gate=threading.Event()))
    facts["at_work"] = Session.create(server).start("I am cut off.")["id"]
    provider.wait_for_requests(asked + 1)
    return facts


def dump(url):
    """Plain statements, which need no client program to run."""
    tables = [name for (name,) in query(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    assert {name for name in tables if not query(url, f"SELECT 1 FROM {name}")} <= keeping.PASSING_TABLES
    command = ["pg_dump", "--no-owner", "--rows-per-insert=1000", url]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\n")
    return "\n".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


@mock.patch("respool.store.ledger.SUM_EVERY_ROWS", 16)
def keep(name, root, database=None):
    """SQLite's folder is taken as a kill leaves it, with its log. PostgreSQL's node is stopped, as an upgrade needs."""
    kept = root / "kept"
    with Provider() as provider:
        settings = keeping.SETTINGS | {
            "default_provider": "by-chat",
            "providers": {f"by-{wire}": {"url": provider.url, "wire": wire} for wire in WIRES},
            "models": {"by-chat/scripted": keeping.SETTINGS["models"]["scripted"]},
            "agents": {
                each: stand_in(each, "replay", tape_of(each), root)["agents"][each] for each in AGENTS
            },
        }
        with ThreadServer(root / "data", workspace_roots=[root], database=database, **settings) as server:
            facts = write_all(server, provider, root)
            shutil.copytree(root / "data", kept / "data")
    shutil.copytree(root / "repository", kept / "repository")
    (kept / "facts.json").write_text(json.dumps(facts))
    if database:
        (kept / "dump.sql").write_text(dump(database))
    else:
        keeping.require_every_kind(root / "data/respool.db")
    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(kept, ".")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="respool-") as folder:
        keep("sqlite", Path(folder))
    with TemporaryDirectory(prefix="respool-") as folder, Cluster() as cluster:
        keep("postgres", Path(folder), cluster.url)
