"""A rewind or a merge that is given a `plan` does what its dry run showed, or nothing."""

import pytest

from tests.retention.support import change
from tests.rewind.support import fill, prompts, refusal, repository, start_of, texts, turn
from tests.scripted import Reply
from tests.support.native import Session, in_a_tool, is_alive, pid_in


def codes(answer):
    return [each["code"] for each in answer["warnings"]]


def test_a_stale_plan_gets_the_new_preview_and_that_one_works(session, provider, folder):
    turn(provider, session, "echo 1 > a")
    start = start_of(session)
    old = session.rewind(start, dry_run=True)
    session.say("only words")

    error = refusal(session, "/rewind", checkpoint_id=start, plan=old["plan"])
    assert (error["code"], error["discarded_prompts"]) == ("plan_changed", ["echo 1 > a", "only words"])
    assert (old["discarded_turns"], len(prompts(session)), texts(folder)) == (1, 2, {"a": "1\n"})

    done = session.rewind(start, plan=error["plan"])
    assert (done["discarded_turns"], done["plan"], prompts(session), texts(folder)) == (2, None, [], {})


@pytest.mark.parametrize("other", [{"scope": "files"}, {"on_conflict": "overwrite"}, {"plan": ""}])
def test_a_plan_holds_only_for_what_was_previewed(session, provider, folder, other):
    turn(provider, session, "echo 1 > a; echo 1 > b")
    fill(folder, {"a": "mine"})
    asked = {"checkpoint_id": start_of(session), "on_conflict": "skip"}
    asked["plan"] = session.do("/rewind", **asked, dry_run=True)["plan"]
    assert refusal(session, "/rewind", **asked | other)["code"] == "plan_changed"
    fill(folder, {"a": "mine, again", "unrelated": "x"})
    session.do("/rewind", **asked)
    assert texts(folder) == {"a": "mine, again", "unrelated": "x"}


def test_overwriting_shows_the_edits_that_it_loses_but_no_secrets(session, provider, folder):
    repository(folder, {"a": "old\n", ".gitignore": ".env\n"})
    turn(provider, session, "echo new > a; echo 1 > .env; echo 2 > conf")
    fill(folder, {"a": "new\nmine\n", ".env": "KEY=1\n", "conf": "KEY=2\n", ".gitignore": ".env\nconf\n"})
    shown = session.rewind(start_of(session), on_conflict="overwrite", dry_run=True)
    files = {each["path"]: (each["secret"], each["patch"]) for each in shown["files"]}
    assert files.pop("a")[1].endswith("-new\n-mine\n+old\n")
    assert files == {".env": (True, None), "conf": (True, None)}

    fill(folder, {".env": "KEY=3\n"})
    asked = {"checkpoint_id": start_of(session), "on_conflict": "overwrite", "plan": shown["plan"]}
    assert refusal(session, "/rewind", **asked)["code"] == "plan_changed"


def test_a_run_that_began_after_the_preview_is_not_stopped(session, provider, folder):
    start = start_of(session)
    plan = session.rewind(start, dry_run=True)["plan"]
    run, pid = in_a_tool(provider, session, folder)
    error = refusal(session, "/rewind", checkpoint_id=start, plan=plan, stop=True)
    assert (error["code"], error["plan"], is_alive(pid)) == ("plan_changed", None, True)
    run.stop()


def test_background_processes_are_named_before_they_are_ended(session, provider, tmp_path):
    command = f"sleep 300 & echo $! > {tmp_path}/pid"
    after = turn(provider, session, command)["checkpoint_id"]
    assert session.rewind(after, dry_run=True)["warnings"] == []
    shown = session.rewind(start_of(session), dry_run=True)
    assert (codes(shown), is_alive(pid_in(tmp_path / "pid"))) == (["processes_ended"], True)
    assert shown["warnings"][0]["message"].endswith(command)
    assert codes(session.rewind(start_of(session), plan=shown["plan"])) == ["processes_ended"]
    assert not is_alive(pid_in(tmp_path / "pid"))


def test_a_compaction_that_is_taken_back_is_named(session, provider):
    first = session.say("words " * 2000)["checkpoint_id"]
    session.say("more " * 2000)
    provider.script(Reply("A summary."))
    session.do("/compact")
    last = session.say("on")["checkpoint_id"]
    session.say("and on")
    assert codes(session.rewind(first, dry_run=True)) == ["compaction_dropped"]
    assert codes(session.rewind(first, scope="files", dry_run=True)) == []
    assert codes(session.rewind(last, dry_run=True)) == []


def test_a_merge_shows_what_taking_the_forks_file_loses(server, provider, folder):
    repository(folder, {"a": "old\n"})
    parent = Session.create(server, folder, approval="auto")
    fork = Session(server, parent.do("/fork", worktree=True))
    turn(provider, fork, "echo theirs > a")
    fill(folder, {"a": "ours\n"})
    shown = fork.do("/merge", on_conflict="overwrite", dry_run=True)
    assert shown["files"][0]["patch"].endswith("-ours\n+theirs\n")

    fill(folder, {"a": "ours, again\n"})
    error = refusal(fork, "/merge", on_conflict="overwrite", plan=shown["plan"])
    assert (error["code"], error["session_id"]) == ("plan_changed", parent.id)
    assert error["files"][0]["patch"].endswith("-ours, again\n+theirs\n")
    fork.do("/merge", on_conflict="overwrite", plan=error["plan"])
    assert (folder / "a").read_text() == "theirs\n"


@pytest.mark.parametrize(("text", "is_archived"), [(" ", False), ("again", True)])
def test_a_rewind_whose_input_is_refused_changes_nothing(session, provider, folder, text, is_archived):
    turn(provider, session, "echo 1 > a")
    change(session, archived=is_archived)
    reply = session.post("/rewind", checkpoint_id=start_of(session), input=text)
    assert reply.json()["error"]["code"] == ("session_archived" if is_archived else "empty_input")
    assert (prompts(session), texts(folder)) == (["echo 1 > a"], {"a": "1\n"})
