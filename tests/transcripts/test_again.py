"""An import skips unchanged files, reads only what a file gained, and comes to the same as if it had read all."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from benchmarks.corpus import Claude, Codex, Corpus
from respool.transcripts import reading, workers
from respool.transcripts.source import Source
from tests.support.commands import Commands
from tests.support.helpers import eventually
from tests.transcripts import claude_rows, codex_rows
from tests.transcripts.keeping import unpack
from tests.transcripts.support import chat, save, sessions_in, texts, tokens

KINDS = ("input", "cache_read", "cache_write", "output")


@pytest.fixture
def bring(server, cli):
    """Unlike the other tests' fixture, it takes up bookmarks."""
    return lambda *arguments: cli("import", *arguments, "--json").json


@pytest.fixture
def lines_read(monkeypatch):
    """The numbers of the lines that were parsed, apart from those that tell a file's format."""
    numbers, rows = [], Source.rows

    def noted(source):
        for number, row in rows(source):
            numbers.append(number)
            yield number, row

    monkeypatch.setattr(Source, "rows", noted)
    monkeypatch.setattr(reading, "MIN_BYTES_TO_READ_ON", 0)
    return numbers


def used(cli):
    total = cli("usage", "--json").json["total"]
    return {kind: total[f"{kind}_tokens"] for kind in KINDS}


def contents(cli, report):
    """Each session as an export has it, without ids."""
    found = []
    for session in report["sessions"]:
        header, *records = map(json.loads, cli("export", session["id"]).out.splitlines())
        turns = [
            (each["parent"], each["entries"], each["checkpoints"]) for each in records if "entries" in each
        ]
        calls = [each for each in records if each["type"] == "call"]
        found.append((header["head"], header["title"], header["updated_at"], turns, calls))
    return found


def test_an_unchanged_file_is_not_opened_and_is_reported_as_before(bring, tmp_path, monkeypatch):
    file = save(tmp_path / "pi.jsonl", [*chat("same"), {"type": "novel"}])
    first = bring(file)
    monkeypatch.delattr(Source, "open")
    nothing = {"entries": 0, "calls": 0}
    assert first["problems"]
    assert bring(file) == first | nothing | {"sessions": [first["sessions"][0] | nothing | {"is_new": False}]}


def test_an_unchanged_file_is_read_again_for_a_session_that_is_gone_or_is_to_move(bring, server, tmp_path):
    file = save(tmp_path / "pi.jsonl", chat("same"))
    [session] = sessions_in(server, bring(file))
    bring(file, "--workspace", tmp_path)
    assert session.get()["workspace"] == str(tmp_path)
    server.http.delete(session.path)
    assert len(bring(file)["deleted"]) == 1
    assert bring(file, "--restore-deleted")["sessions"][0]["is_new"]


def test_a_thread_is_read_again_until_its_origin_is_there(bring, server, tmp_path):
    rows = [*codex_rows.turn("old", codex_rows.counted(7, 7)), *codex_rows.turn("new")]
    fork = codex_rows.rollout(tmp_path / "home", 2, rows, forked_from_id=codex_rows.thread_id(1))
    codex_rows.rollout(tmp_path / "home/elsewhere", 1, codex_rows.turn("first"))
    bring(fork)
    assert tokens(server)[0] == 1000
    bring(tmp_path / "home")
    assert tokens(server)[0] == 2007


@pytest.mark.parametrize("agent", [Claude, Codex])
def test_only_the_new_turn_is_read(agent, bring, cli, server, lines_read, tmp_path):
    corpus = Corpus(tmp_path / "home", seed=1)
    session = agent(corpus)
    for _ in range(3):
        known = session.path.read_text().count("\n") if session.path.exists() else 0
        session.turn()
        lines_read.clear()
        report = bring(session.path)
        assert (min(lines_read), report["problems"]) == (known + 1, [])
    assert used(cli) == {kind: corpus.tokens[kind] for kind in KINDS}
    assert bring(session.path, "--workspace", tmp_path)["entries"] == 0


@pytest.mark.parametrize("change", ["an earlier word", "a branch", "a second root", "a late block"])
def test_what_is_not_just_a_new_turn_has_the_whole_file_read(change, bring, server, lines_read, tmp_path):
    asked, answered = claude_rows.asked, claude_rows.answered
    rows = [asked(1, "one"), answered(2, "1"), asked(3, "two"), answered(4, "2")]
    file = save(tmp_path / "one.jsonl", rows)
    bring(file)
    rows, expected = {
        "an earlier word": ([asked(1, "eno"), *rows[1:], asked(5, "x")], ["eno", "1", "two", "2", "x"]),
        "a branch": ([*rows, asked(5, "x", parent=2)], ["one", "1", "x"]),
        "a second root": ([*rows, asked(5, "x", parent=None)], ["x"]),
        "a late block": ([*rows, answered(5, "x", call="msg_4")], None),
    }[change]
    lines_read.clear()
    report = bring(save(file, rows))
    assert (report["problems"], min(lines_read)) == ([], 1)
    if expected:
        assert texts(sessions_in(server, report)[0]) == expected


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_real_files_that_grow_come_to_the_same_as_when_each_is_read_whole(
    name, cli, lines_read, tmp_path, monkeypatch
):
    folder = unpack(name, tmp_path / "source")
    files = {path: path.read_text().splitlines(keepends=True) for path in sorted(folder.rglob("*.jsonl"))}
    whole = Commands(tmp_path / "whole")
    step = 15
    for count in range(step, max(map(len, files.values())) + step, step):
        for path, lines in files.items():
            path.write_text("".join(lines[:count]))
        report = cli("import", folder, "--json").json
        with monkeypatch.context() as patch:
            patch.setattr("respool.transcripts.importer.bookmark_in", lambda text: None)
            patch.delenv("RESPOOL_DATABASE", raising=False)
            expected = whole("import", folder, "--json").json
        assert (report["entries"], report["calls"]) == (expected["entries"], expected["calls"])
        assert report["problems"] == expected["problems"]
    found = contents(cli, report)
    monkeypatch.delenv("RESPOOL_DATABASE", raising=False)
    assert found == contents(whole, expected)


def test_workers_read_the_same_and_the_importer_stands_in_for_one_that_dies(cli, tmp_path, monkeypatch):
    corpus = Corpus(tmp_path / "home")
    corpus.fill(1e6)
    (corpus.home / "notes.txt").write_text("no transcript")
    read, jobs = workers._Worker.read, []

    def dying(worker, job):
        jobs.append(job)
        if len(jobs) == 6:
            worker._process.kill()
        return read(worker, job)

    monkeypatch.setattr(workers, "MIN_BYTES_FOR_WORKERS", 0)
    monkeypatch.setattr(workers._Worker, "read", dying)
    report = cli("import", corpus.home, "--json").json
    assert ([Path(each["file"]).name for each in report["skipped"]], report["problems"]) == (
        ["notes.txt"],
        [],
    )
    assert (report["files"], used(cli)) == (len(jobs) - 1, corpus.tokens)


@pytest.mark.slow
def test_after_a_kill_no_worker_lives_and_the_next_import_finishes(cli, server, tmp_path):
    corpus = Corpus(tmp_path / "home")
    corpus.fill(workers.MIN_BYTES_FOR_WORKERS)
    command = [sys.executable, "-m", "respool", "import", corpus.home, f"--data={server.data}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        children = eventually(psutil.Process(process.pid).children)
        eventually(lambda: tokens(server)[0])
        process.kill()
    eventually(lambda: not any(map(is_alive, children)))
    cli("import", corpus.home)
    assert used(cli) == corpus.tokens
    assert cli("import", corpus.home, "--json").json["entries"] == 0


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
