"""The timeline: what each row says, where the session is, and whether its files are elsewhere."""

import lzma

import pytest

from tests.compatibility.keeping import KEPT, SETTINGS
from tests.rewind.support import start_of
from tests.scripted import Reply
from tests.support.native import Session, held_back, write
from tests.transcripts.support import answered, asked, chat, save


def writing(provider, session, *names):
    """A turn for each name, which writes that file. Returns the checkpoints after them."""
    made = []
    for name in names:
        provider.script(write(name, "text\n"))
        made.append(session.say(name)["checkpoint_id"])
    return made


def titles(session, **query):
    return [row["title"] for row in session.get("/timeline", **query)["data"]]


def here(session):
    [row] = [row for row in session.get("/timeline")["data"] if row["here"]]
    return row


def apart(session):
    return session.get("/timeline")["apart"]


def test_each_rewind_says_what_it_did_and_leads_back(session, provider, folder, cli):
    one, two = writing(provider, session, "one", "two")
    assert apart(session) is None

    undo = session.rewind(one, scope="files")["undo_checkpoint_id"]
    row = here(session)
    assert (row["title"], row["detail"], row["before_id"]) == (
        "Rewound to the end of “one”",
        "files only",
        undo,
    )
    assert apart(session) == "The files are as “one” left them, but the conversation is at the end of “two”."
    printed = cli("checkpoints", session.id)
    assert "(the files are here) after: one" in printed.out
    assert f"(you are here) Rewound to the end of “one” (files only; before it: {undo})" in printed.out
    assert apart(session) in " ".join(printed.err.split())

    session.rewind(undo, scope="files")
    assert (here(session)["title"], apart(session)) == ("Undid the rewind, back to the end of “two”", None)

    session.rewind(start_of(session), scope="conversation")
    assert apart(session) == (
        "The files are as “two” left them before it was rewound, but the conversation is at the start."
    )
    writing(provider, session, "three")
    assert apart(session) is None
    session.rewind(two)
    assert apart(session) is None
    assert titles(session) == [
        "Start",
        "one",
        "two",
        "Rewound to the end of “one”",
        "Undid the rewind, back to the end of “two”",
        "Rewound to the start",
        "three",
        "Rewound to the end of “two”",
    ]
    assert titles(session, limit=1) == ["three", "Rewound to the end of “two”"]

    session.rewind(row["checkpoint_id"])
    assert ([path.name for path in folder.iterdir()], len(session.entries("user"))) == (["one"], 2)


def test_a_compaction_a_run_in_progress_and_a_fork_of_a_deleted_session(server, session, provider):
    for number in range(3):
        provider.script(Reply("word " * 2000))
        session.say(f"turn {number}")
    done = session.do("/compact")
    assert (here(session)["kind"], here(session)["before_id"]) == ("compaction", done["checkpoint_id"])
    undo = session.rewind(done["checkpoint_id"])["undo_checkpoint_id"]
    assert here(session)["title"] == "Undid the compaction, back to the end of “turn 2”"
    session.rewind(undo)

    run, gate = held_back(provider, session)
    assert (here(session)["title"], here(session)["detail"]) == ("first", "in progress")
    gate.set()
    run.wait()
    assert here(session)["kind"] == "turn"

    fork = Session(server, session.do("/fork"))
    assert server.http.delete(session.path).status_code == 200
    server.do("/api/gc")
    rows = fork.get("/timeline")["data"]
    assert [row["kind"] for row in rows] == ["start", "turn", "turn", "turn", "compaction", "turn", "start"]
    assert [row["inherited"] for row in rows] == [True] * 6 + [False]
    assert here(fork)["title"] == "Forked here"
    fork.rewind(rows[1]["checkpoint_id"])
    assert here(fork)["title"] == "Rewound to the end of “turn 0”"


def test_a_fork_in_the_same_folder_has_its_parents_later_files(server, session, provider):
    one, _ = writing(provider, session, "one", "two")
    assert apart(Session(server, session.do("/fork"))) is None
    fork = Session(server, session.do("/fork", checkpoint_id=one))
    assert apart(fork).startswith("The files are as “two” left them in another session, but")
    writing(provider, fork, "three")
    assert apart(fork) is None


def test_a_merge_and_its_undo(server, session, provider):
    writing(provider, session, "one")
    fork = Session(server, session.do("/fork", worktree=True, title="Other"))
    writing(provider, fork, "two")
    assert apart(fork) is None
    undo = fork.do("/merge")["undo_checkpoint_id"]
    assert (here(session)["title"], apart(session)) == ('Merged the fork "Other"', None)
    session.rewind(undo)
    assert (here(session)["title"], apart(session)) == ("Undid the merge, back to the end of “one”", None)


def test_an_import_is_at_the_branch_that_it_ended_on(server, cli, tmp_path):
    rows = [*chat("old", turns=2), asked(5, "instead", parent=2), answered(6, "fine")]
    [imported] = cli("import", str(save(tmp_path / "old.jsonl", rows)), "--json").json["sessions"]
    session = Session(server, {"id": imported["id"]})
    assert sorted(titles(session)) == ["Start", "instead", "old asks 0", "old asks 1"]
    assert here(session)["title"] == "instead"


@pytest.mark.sqlite_only
def test_rewinds_in_format_6_say_what_they_did(serve, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/respool.db").write_bytes(lzma.decompress((KEPT / "6/respool.db.xz").read_bytes()))
    server = serve(**SETTINGS)
    sessions = [Session(server, each) for each in server.get("/api/sessions")["data"]]
    assert all(here(each)["on_path"] for each in sessions)
    said = [title for each in sessions for title in titles(each)]
    assert any(title.startswith("Rewound to the end of “") for title in said)
    assert not any("a rewind" in title for title in said)
