"""What the first release itself wrote opens whole: on SQLite, on PostgreSQL, and moved from one to the other."""

import json
import secrets
import tarfile
from pathlib import Path

import pytest

from tests.compatibility.kept import SETTINGS, as_far_as
from tests.rewind.support import git, texts, work_tree
from tests.scripted.responses import Reasoning
from tests.scripted.thinking import Thought
from tests.support.compacting import SUMMARY, refusals
from tests.support.helpers import WEATHER, user
from tests.support.native import Run, Session
from tests.support.postgres import query, run_script

RELEASED = Path(__file__).with_name("released")
# What the scripted provider must remember of a signature in order to take it back.
SIGNED = {"anthropic": Thought, "responses": Reasoning}

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def new_database(cluster):
    """The dump names the schema `public`, so it needs a database of its own."""
    name = f"released_{secrets.token_hex(6)}"
    query(cluster.url, f"CREATE DATABASE {name}")
    return f"{cluster.url.rpartition('/')[0]}/{name}"


@pytest.mark.parametrize(
    "store",
    ["sqlite", *(pytest.param(each, marks=pytest.mark.postgres) for each in ("postgres", "moved"))],
)
def test_it_opens_whole_and_work_goes_on(store, serve, provider, cli, tmp_path, request):
    with tarfile.open(RELEASED / f"{'postgres' if store == 'postgres' else 'sqlite'}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    facts = json.loads((tmp_path / "facts.json").read_text())
    database = None if store == "sqlite" else request.getfixturevalue("new_database")
    if store == "postgres":
        run_script(database, (tmp_path / "dump.sql").read_text())
    if store == "moved":
        cli("migrate", "--to", database)
    providers = {f"by-{wire}": {"url": provider.url, "wire": wire} for wire in ("chat", *facts["signed"])}
    server = serve(
        **SETTINGS, upstream=None, providers=providers, default_provider="by-chat", database=database
    )

    check_answers(server, facts, is_moved=store == "moved")
    check_responses(server, provider, facts)
    check_runs(server, facts)
    check_files(server, facts, tmp_path)
    assert not refusals(provider)
    assert server.do("/api/doctor")["ok"]


def check_answers(server, facts, *, is_moved):
    cut_off_at = server.get(f"/api/runs/{facts['at_work']}")["created_at"]
    for path, old in facts["answers"].items():
        bounds = f"&until={cut_off_at}" if "/usage" in path else ""  # that run's call was billed later
        if old.get("status") == "waiting":
            del old["updated_at"]  # picking its run up again counts as use
        if is_moved:
            old.pop("node", None)
        assert as_far_as(server.http.get(path + bounds).json(), old) == old, path


def check_responses(server, provider, facts):
    for wire, asked in facts["signed"].items():
        provider.issued[asked["token"]] = SIGNED[wire](*facts["issued"][asked["token"]])
        settings = {"model": f"by-{wire}/scripted", "tools": [WEATHER], "reasoning": {"effort": "low"}}
        assert server.ask(asked["outputs"], asked, **settings)["status"] == "completed"
        assert asked["token"].encode() in provider.requests[-1].raw
    for input, parent in (("Go on.", {"id": facts["response"]}), ([*facts["sealed"], user("Go on.")], None)):
        assert server.ask(input, parent)["status"] == "completed"
        assert SUMMARY in provider.requests[-1].text
    assert server.http.get(f"/v1/responses/{facts['deleted']}").status_code == 404
    keys = [{"Authorization": f"Bearer {facts[name]}"} for name in ("secret", "revoked")]
    assert [server.post(key, input="Hello.").status_code for key in keys] == [200, 401]


def check_runs(server, facts):
    assert Run(server, {"id": facts["waiting"]}).now().answer()["status"] == "completed"
    cut_off = Run(server, {"id": facts["at_work"]}).now()
    assert (cut_off["status"], cut_off.resume()["status"]) == ("interrupted", "completed")


def check_files(server, facts, root):
    Session(server, {"id": facts["session"]}).do(
        "/fork", checkpoint_id=facts["checkpoint"], workspace=str(root / "new")
    )
    assert texts(root / "new") == {"note": "first"}

    session, folder = Session(server, {"id": facts["repository"]}), root / "repository"
    server.do("/api/workspaces/relocate", path=str(folder), **{"from": session.get()["workspace"]})
    changed = work_tree(folder)
    undo = session.rewind(session.checkpoints()[0]["id"])["undo_checkpoint_id"]
    assert (git(folder, "status", "--porcelain"), (folder / "empty").exists()) == ("", False)
    session.rewind(undo)
    assert work_tree(folder) == changed
