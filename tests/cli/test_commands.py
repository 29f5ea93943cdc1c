"""The commands that look at sessions and take them back."""

import csv
import subprocess

import pytest
from click.testing import CliRunner

from respool.cli import respool
from tests.scripted import Reply
from tests.support.native import Session, in_a_tool, write


@pytest.fixture
def worked(session, provider, here):
    """Two turns, each of which wrote a file."""
    for name in "ab":
        provider.script(write(f"{name}.txt", f"{name}\n"), Reply(f"Wrote {name}"))
        session.say(f"Write {name}")
    return session


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_sessions_are_listed_changed_and_deleted_by_a_prefix_or_a_key(cli, server, worked):
    other = Session.create(server, key="chat:42", title="[red]\x1b[2J")
    assert cli("sessions", "--json").json == server.get("/api/sessions")
    assert "[red]␛[2J" in cli("sessions").out
    assert other.id[:12] not in cli("sessions", "--here").out
    assert "--after" in cli("sessions", "-n", 1).err

    cli("sessions", "rename", worked.id[:14], "Letters")
    cli("sessions", "pin", worked.id.removeprefix("ses_")[:10].upper())
    cli("sessions", "archive", other.id)
    assert cli("sessions").out.splitlines()[1].endswith("★ Letters")
    assert [len(cli("sessions", *flags).out.splitlines()) for flags in ([], ["--all"])] == [2, 3]
    cli("sessions", "unarchive", other.id)

    assert "Pass --yes" in cli("sessions", "delete", "chat:42", status=1).err
    assert "empty" in cli("sessions", "delete", "", "--yes", status=1).err
    cli("sessions", "delete", "chat:42", "--yes")
    assert [each["id"] for each in server.get("/api/sessions")["data"]] == [worked.id]
    assert "No session" in cli("show", other.id, status=1).err


def test_a_prefix_of_several_ids_names_none(cli, server):
    firsts = [Session.create(server).id[:5] for _ in range(17)]
    assert "begins several ids" in cli("show", max(firsts, key=firsts.count), status=1).err


def test_show(cli, worked):
    brief, last = cli("show").out, cli("show", "--turns", 1, "--full").out
    assert ["Wrote a" in brief, "write b.txt" in brief, "2 bytes" in brief] == [True, True, False]
    assert ["Wrote a" in last, "Wrote 2 bytes to b.txt" in last] == [False, True]
    assert cli("show", "--json").json["data"] == worked.entries()
    assert cli("show", "--entry", worked.entries("tool_result")[0]["id"]).out == "Wrote 2 bytes to a.txt.\n"


def test_usage(cli, server, session, provider):
    provider.script(Reply("ok", input_tokens=12_345, output_tokens=7))
    session.say("hello")
    assert cli("usage", "--json").json == server.get("/api/usage")
    assert cli("usage", "--by", "model").out.splitlines()[1].split() == [
        "scripted",
        "1",
        "12,345",
        "0",
        "0",
        "7",
        "unknown",
    ]
    (row,) = csv.DictReader(cli("usage", "--by", "session", "--since", "1h", "--csv").out.splitlines())
    assert (row["session"], row["input_tokens"]) == (session.id, "12345")
    assert "No model call" in cli("usage", "--until", "2d").err


def test_checkpoints_and_diff(cli, worked, here):
    start, first, second = (each["id"] for each in worked.checkpoints())
    assert cli("checkpoints", "--save", "good").out == f"{second}\n"
    assert cli("checkpoints").out.splitlines()[-1].endswith("[good] after: Write b")
    assert cli("checkpoints", "--json").json == worked.get("/checkpoints")

    assert cli("diff", "--stat").out.split()[3:] == ["added", "a.txt", "+1", "added", "b.txt", "+1"]
    assert [each["path"] for each in cli("diff", start, "--to", first, "--json").json["data"]] == ["a.txt"]
    subprocess.run(["git", "apply", "-R"], input=cli("diff", "--last", "--raw").out, text=True, check=True)
    assert names_in(here) == ["a.txt"]


def test_rewind_shows_its_plan_and_prints_its_undo_with_no_server_running(cli, server, worked, here):
    server.stop()
    assert "delete    a.txt" in cli("rewind", "--turns", 2, "--dry-run").err
    assert "only 2 turns" in cli("rewind", "--turns", 3, status=1).err
    assert "Pass --yes" in cli("rewind", status=1).err
    assert names_in(here) == ["a.txt", "b.txt"]

    undo = cli("rewind", "--yes").err.partition("To undo this: respool ")[2].split()[:3]
    assert (names_in(here), "Wrote b" in cli("show").out) == (["a.txt"], False)
    cli(*undo, "--yes")
    assert (names_in(here), "Wrote b" in cli("show").out) == (["a.txt", "b.txt"], True)


def test_rewind_leaves_a_conflict_and_a_run_alone_unless_it_is_told(cli, worked, provider, here):
    (here / "b.txt").write_text("mine")
    refusal = cli("rewind", "-n", 2, "--yes", "--json", status=1).json["error"]
    assert (refusal["code"], refusal["conflicts"][0]["path"]) == ("rewind_conflict", "b.txt")
    assert "--on-conflict" in cli("rewind", "-n", 2, "--yes", status=1).err
    assert "1 skipped" in cli("rewind", "-n", 2, "--yes", "--on-conflict", "skip").err
    assert names_in(here) == ["b.txt"]

    in_a_tool(provider, worked, here, "touch half")
    assert "--stop" in cli("rewind", "--yes", status=1).err
    cli("rewind", "--yes", "--stop")
    assert names_in(here) == ["b.txt"]


def test_fork_into_another_folder(cli, server, worked, tmp_path):
    made = cli(
        "fork", worked.checkpoints()[1]["id"], "--workspace", "../second", "--model", "another"
    ).out.strip()
    assert names_in(tmp_path / "second") == ["a.txt"]
    assert server.entries(made) == worked.entries()[:4]
    assert server.get(f"/api/sessions/{made}")["model"] == "another"


def test_compact(cli, session, provider, here):
    for number in range(3):
        provider.script(Reply("word " * 2000))
        session.say(f"turn {number}")
    assert "would shrink" in cli("compact", "--dry-run").out
    assert len(provider.requests) == 3
    assert "Compacted from" in cli("compact", "--focus", "the teapot").out
    assert "the teapot" in str(provider.requests[-1].messages)
    assert len(session.entries("compaction")) == 1


def test_every_command_has_examples_and_a_shell_can_complete_names_and_ids(cli, session):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "RESPOOL_DATA": str(cli.data)}
        found = CliRunner().invoke(
            respool, env=words | {"_RESPOOL_COMPLETE": "bash_complete"}, prog_name="respool"
        )
        return found.stdout.split()

    for name in respool.list_commands(None):
        assert "Examples:" in CliRunner().invoke(respool, [name, "--help"]).stdout, name
    assert complete("respool rew") == ["plain,rewind"]
    assert complete("respool show ses") == [f"plain,{session.id}"]
