"""One conversation, read while its agent writes it."""

import json
import sqlite3
from contextlib import closing

import pytest

from respool.history.entries import text_of
from respool.transcripts.conversation import changed_at, read_conversation
from respool.transcripts.values import REWIND_NOTE
from tests.transcripts import claude_rows as claude
from tests.transcripts import codex_rows as codex
from tests.transcripts import support as pi
from tests.transcripts.keeping import unpack
from tests.transcripts.support import save

# Where each keeps its files, its first conversation in the fixtures, and the calls of that one and its child.
REAL = {
    "claude": (".claude/projects", "e083065f-4b32-4922-b8b1-5a14a8d2cc48", 7),
    "codex": (".codex/sessions", "01a2ac8a-f0c7-7e31-a70f-1ff87b7da7f6", 8),
    "opencode": (".local/share/opencode", "ses_d5370f158ffekKeJ3mWq6x8UZ2", 7),
    "pi": (".pi/agent/sessions", "01a2ac8b-3d21-71e2-a589-9f6d1d4a2e28", 4),
}


@pytest.fixture
def read(tmp_path):
    return lambda agent, name, file=None: read_conversation(agent, name, file, {"HOME": str(tmp_path)})


def entries_of(conversation):
    return [entry for turn in conversation.turns for entry in turn.entries]


def outline(conversation):
    return [[text_of(entry.body) for entry in turn.entries] for turn in conversation.turns]


def prompts(conversation):
    bodies = [entry.body for entry in entries_of(conversation)]
    return [text_of(body) for body in bodies if getattr(body, "role", None) == "user"]


@pytest.mark.parametrize("agent", REAL)
def test_it_is_found_by_its_id_with_the_calls_of_its_children(agent, read, tmp_path):
    folder, name, calls = REAL[agent]
    environment = {"HOME": str(tmp_path)}
    assert (read(agent, name), changed_at(agent, name, None, environment)) == (None, None)
    unpack(agent, tmp_path / folder)
    found = read(agent, name, tmp_path / "gone.jsonl")
    assert prompts(found) == ["question-1", "question-2", *([] if agent == "pi" else ["delegate"])]
    # Codex's fixture lacks the events that end its turns.
    assert (found.state, len(found.calls)) == ("working" if agent == "codex" else "answered", calls)
    ends = [turn.entries[-1].id for turn in found.turns]
    assert [turn.parent for turn in found.turns] == [None, *ends[:-1]]
    assert set(ends) <= set(found.marks.values())
    assert read_conversation(agent, name, found.file, {"HOME": "/nowhere"}) == found
    assert changed_at(agent, name, None, environment) > 10**12
    assert read(agent, "*") is None


@pytest.mark.parametrize("agent", ["claude", "codex", "pi"])
def test_a_growing_file_keeps_its_earlier_entries(agent, read, tmp_path):
    folder, name, _ = REAL[agent]
    unpack(agent, tmp_path / folder)
    whole = read(agent, name)
    lines = whole.file.read_text().splitlines(keepends=True)
    for count, torn in enumerate(lines):
        whole.file.write_text("".join(lines[:count]) + torn[:20])
        partial = read(agent, name, whole.file)
        entries = entries_of(partial) if partial else []
        settled = max((n for n, entry in enumerate(entries) if entry.body.kind != "tool_result"), default=0)
        assert entries[:settled] == entries_of(whole)[:settled]
    assert len(entries) >= len(entries_of(whole)) - 1


def test_claude_codes_esc_rewind_and_failure(read, tmp_path):
    file = tmp_path / "one.jsonl"
    rows = [claude.asked(1, "one"), claude.answered(2, "half", stop=None)]
    assert read("claude", "one", save(file, rows)).state == "working"
    rows += [claude.asked(3, [{"type": "text", "text": "[Request interrupted by user]"}])]
    assert read("claude", "one", save(file, rows)).state == "interrupted"
    rows += [claude.row(4, "attachment"), claude.asked(5, "left"), claude.answered(6, "behind")]
    rows += [claude.asked(7, "unanswered", parent=4), claude.asked(8, "again")]
    rows += [claude.answered(9, "API Error", model="<synthetic>") | {"isApiErrorMessage": True}]
    found = read("claude", "one", save(file, rows))
    assert outline(found) == [["one", "half", "[Request interrupted by user]"], ["unanswered"], ["again"]]
    assert prompts(found) == ["one", "unanswered", "again"]
    assert found.marks == {"r1": 1, "r2": 2, "r3": 3, "r4": 3, "r7": 4, "r8": 5, "r9": 5}
    assert (found.state, [call.id for call in found.calls]) == ("failed", ["msg_2", "msg_6"])


def test_claude_codes_branch_has_the_rows_that_a_compaction_kept_where_they_were_said(read, tmp_path):
    kept = {"preservedSegment": {"headUuid": "r3", "tailUuid": "r4", "anchorUuid": "r6"}}
    rows = [
        claude.asked(1, "first"),
        claude.answered(2, "one"),
        claude.row(5, "system", 2, subtype="compact_boundary", logicalParentUuid="r4", compactMetadata=kept),
        claude.asked(6, "So far.", isCompactSummary=True),
        claude.asked(3, "second", 6),
        claude.answered(4, "two"),
        claude.asked(7, "third", 4),
    ]
    found = read("claude", "one", save(tmp_path / "one.jsonl", rows))
    kinds = [entry.body.kind for entry in entries_of(found)]
    assert (prompts(found), kinds.index("compaction")) == (["first", "second", "third"], 4)


def test_a_note_that_was_imported_as_a_prompt_is_not_imported_again(bring, server, tmp_path):
    marker = "[Request interrupted by user]"
    message = {"kind": "user", "role": "user", "parts": [{"type": "text", "text": marker}]}
    turn = {"entries": [{"id": 1, "at": (pi.START + 1) * 1000, "body": message}]}
    server.do(
        "/api/imports", session={"source": "claude", "id": "one", "head": 1}, turns=[turn], is_last=True
    )
    assert (
        bring(save(tmp_path / "one.jsonl", [claude.asked(1, marker), claude.asked(2, "on")]))["entries"] == 1
    )


def test_codex_goes_on_in_another_file_after_a_revert(read, tmp_path):
    home, name = tmp_path / ".codex", codex.thread_id(1)
    first = codex.rollout(
        home, 1, [*codex.turn("a"), *codex.turn("b"), codex.event("task_started", turn_id="c")]
    )
    found = read("codex", name, first)
    assert (found.marks, found.state) == ({"a": 2, "b": 4}, "answered")

    rows = [*codex.turn("d")[:4], codex.said("user", "<skill>a skill</skill>"), codex.event("turn_aborted")]
    base = {"thread_id": name, "end_ordinal_exclusive": 8}
    second = codex.rollout(home, 1, rows, second=60, suffix=f"_{codex.thread_id(9)}", history_base=base)
    codex.rollout(home, 2, codex.turn("child"), source=codex.spawned_by(1))
    codex.rollout(home, 3, codex.turn("grandchild"), source=codex.spawned_by(2))
    codex.rollout(home, 4, codex.turn("stranger"))
    found = read("codex", name, first)
    assert (found.file, found.state, found.marks) == (second, "interrupted", {"a": 2, "d": 4})
    assert prompts(found) == ["asks a", "asks d"]
    assert [call.id for call in found.calls] == ["a", "b", "child", "grandchild"]
    assert changed_at("codex", name, first, {}) == second.stat().st_mtime_ns // 10**6


def test_opencodes_revert_and_input_that_waits_for_a_step(read, tmp_path):
    folder, name, calls = REAL["opencode"]
    file = unpack("opencode", tmp_path / folder) / "opencode.db"
    marks = list(read("opencode", name).marks)
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("ALTER TABLE session ADD COLUMN revert")
        database.execute("UPDATE session SET revert = ?", [json.dumps({"messageID": marks[3]})])
        found = read("opencode", name)
        assert (prompts(found), list(found.marks), len(found.calls)) == (["question-1"], marks[:3], calls)

        database.execute("UPDATE session SET revert = NULL")
        database.executemany("DELETE FROM message WHERE id = ?", [[each] for each in marks[4:]])
        unfinish = "UPDATE message SET data = json_remove(data, '$.time.completed') WHERE id = ?"
        database.execute(unfinish, [marks[2]])
        database.execute("UPDATE part SET time_updated = 2e12 WHERE message_id = ?", [marks[2]])
        found = read("opencode", name)
        assert (prompts(found), found.state) == (["question-1"], "working")
        assert changed_at("opencode", name, file, {}) == 2 * 10**12


def test_opencodes_placeholder_is_no_title(read, tmp_path):
    folder, name, _ = REAL["opencode"]
    file = unpack("opencode", tmp_path / folder) / "opencode.db"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE session SET title = 'New session - 2026-01-01T02:45:52.734Z'")
    assert read("opencode", name).header.title == "question-1"


def test_what_our_plugin_tells_opencode_is_no_part_of_the_prompt(read, tmp_path):
    folder, name, _ = REAL["opencode"]
    file = unpack("opencode", tmp_path / folder) / "opencode.db"
    note = json.dumps({"type": "text", "text": REWIND_NOTE, "synthetic": True})
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        asking = "FROM part WHERE data LIKE '%question-1%'"
        database.execute(
            f"INSERT INTO part (id, message_id, data) SELECT id || 'r', message_id, ? {asking}", [note]
        )
    found = read("opencode", name)
    assert (prompts(found)[0], outline(found)[0][:2]) == ("question-1", ["question-1", REWIND_NOTE])


def test_pi_stands_on_its_last_branch(read, tmp_path):
    aborted = pi.row(6, message={"role": "assistant", "content": [], "stopReason": "aborted"})
    file = save(tmp_path / "own-name.jsonl", [*pi.chat("a", 2), pi.asked(5, "other", parent=2), aborted])
    found = read("pi", "a", file)
    assert outline(found) == [["a asks 0", "answer 0"], ["other"]]
    assert (found.marks, found.state) == ({"r1": 1, "r2": 2, "r5": 3, "r6": 3}, "interrupted")
