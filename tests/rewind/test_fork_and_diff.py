import shutil
import subprocess

from tests.rewind.support import paths, prompts, start_of, state_of, texts, turn
from tests.support.native import Session, error_of, in_a_tool


def fork(session, **body):
    return Session(session.server, session.do("/fork", **body))


def test_a_fork_shares_the_history_and_copies_none(provider, session):
    first = session.say("one")
    session.say("two")
    stored = session.server.stored()["entries"]
    forked = fork(session, checkpoint_id=first["checkpoint_id"], model="other")
    assert (forked.entries(), session.server.stored()["entries"]) == (session.entries()[:2], stored)
    forked.say("three")
    assert (prompts(session), prompts(forked)) == (["one", "two"], ["one", "three"])
    assert (provider.requests[-1].body["model"], forked.get()["parent_id"]) == ("other", session.id)
    assert session.server.usage(session=forked.id)["calls"] == 1


def test_a_fork_gets_the_checkpoints_files_in_a_new_folder_and_can_undo_what_it_inherited(
    provider, session, folder
):
    first = turn(provider, session, "echo 1 > a; chmod 700 a; mkdir empty")
    wanted, copy = state_of(folder), folder.with_name("copy")
    later = turn(provider, session, "echo 2 > a")
    forked = fork(session, checkpoint_id=first["checkpoint_id"], workspace=str(copy))
    assert state_of(copy) == wanted
    assert error_of(forked.post("/rewind", checkpoint_id=later["checkpoint_id"])) == (
        400,
        "checkpoint_unrelated",
    )
    forked.rewind(forked.get("/checkpoints", inherited=True)["data"][0]["id"])
    assert (texts(copy), prompts(forked), texts(folder)) == ({}, [], {"a": "2\n"})


def test_a_fork_never_writes_into_a_folder_that_has_files_or_lies_outside(provider, session, tmp_path):
    turn(provider, session, "echo 1 > a; mkdir ../taken; echo mine > ../taken/a")
    for target in (tmp_path / "taken", tmp_path.parent / "outside"):
        assert session.post("/fork", workspace=str(target)).status_code // 100 == 4
    assert (texts(tmp_path / "taken"), (tmp_path.parent / "outside").exists()) == ({"a": "mine\n"}, False)
    assert len(session.server.get("/api/sessions")["data"]) == 1


def test_a_fork_of_a_busy_session_starts_where_that_was_at_rest(provider, session, folder):
    session.say("one")
    in_a_tool(provider, session, folder)
    assert prompts(fork(session)) == ["one"]


def test_git_applies_the_diff_of_a_turn_between_checkpoints_and_against_now(provider, session, folder):
    first = turn(provider, session, "seq 9 > a; echo 1 > gone; echo 1 > 'odd name'")
    shutil.copytree(folder, copy := folder.with_name("copy"))
    second = turn(provider, session, "seq 2 12 > a; rm gone; printf 2 > 'odd name'; printf '\\0' > binary")
    (folder / "mine").write_text("by hand\n")
    since = f"/api/checkpoints/{first['checkpoint_id']}/diff"
    of_turn, until_now = (session.server.get(path)["data"] for path in (f"{second.path}/diff", since))
    assert session.server.get(since, to=second["checkpoint_id"])["data"] == of_turn
    assert paths(of_turn) == ["a", "binary", "gone", "odd name"]
    assert paths(file for file in until_now if file["binary"]) == ["binary"]

    patch = "".join(file["patch"] or "" for file in until_now)
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=copy, check=True)
    assert texts(copy) | {"binary": "\0"} == texts(folder)


def test_a_session_without_a_workspace_has_empty_diffs(server):
    session = Session.create(server)
    assert server.get(f"/api/checkpoints/{start_of(session)}/diff")["data"] == []
