import shutil
import subprocess

import pytest

from tests.rewind.support import paths, prompts, start_of, state_of, texts, turn
from tests.scripted import Reply
from tests.support.compacting import SUMMARY, answer_with, is_summary, say
from tests.support.helpers import contents
from tests.support.native import Session, error_of, held_back, in_a_tool, is_alive, pid_in, shell, write


def test_past_a_turn_that_was_stopped_in_a_tool_and_back(provider, session, folder):
    first = turn(provider, session, "echo 1 > a")
    after_first, seen_after_first = state_of(folder), contents(provider.requests[-1])
    second = in_a_tool(provider, session, folder, "echo 2 > a; echo 2 > b")[0].stop()
    third = turn(provider, session, "echo 3 > c; rm b")
    after_third = state_of(folder)

    rewound = session.rewind(first["checkpoint_id"])
    assert [(file["path"], file["action"]) for file in rewound["files"]] == [
        ("a", "restore"),
        ("c", "delete"),
    ]
    assert [run.now()["rolled_back"] for run in (first, second, third)] == [False, True, True]
    assert state_of(folder) == after_first
    session.server.restart()
    fourth = session.say("next")
    assert contents(provider.requests[-1]) == [*seen_after_first, "ok", "next"]

    session.rewind(rewound["undo_checkpoint_id"])
    assert [run.now()["rolled_back"] for run in (second, third, fourth)] == [False, False, True]
    assert state_of(folder) == after_third
    assert session.server.usage()["calls"] == len(provider.requests)


def test_what_the_shell_did_is_undone_exactly(provider, session, folder):
    (folder / "tree/empty").mkdir(parents=True)
    for name in ("edited", "moved", "removed", "script", "tree/leaf"):
        (folder / name).write_bytes(b"one\r\n" + name.encode())
    before = state_of(folder)
    turn(
        provider,
        session,
        "sed -i.bak s/one/two/ edited; mv moved new; rm -r removed tree; chmod +x script; ln -s new link",
    )
    session.rewind(start_of(session))
    assert state_of(folder) == before


def test_past_a_turn_that_a_crash_cut_short(provider, process, folder):
    session = Session.create(process, folder, approval="auto")
    first = turn(provider, session, "echo 1 > a")
    crashed, _ = in_a_tool(provider, session, folder, "echo 2 > a; echo 2 > b")
    process.restart()
    session.rewind(first["checkpoint_id"])
    assert texts(folder) == {"a": "1\n"}
    session.rewind(crashed.now()["checkpoint_id"])
    assert texts(folder) == {"a": "2\n", "b": "2\n"}


def test_across_branches(provider, session, folder):
    root = turn(provider, session, "echo root > a")
    left = turn(provider, session, "echo left > a; echo > left")
    session.rewind(root["checkpoint_id"])
    turn(provider, session, "echo right > a; echo > right")
    session.rewind(left["checkpoint_id"])
    assert texts(folder) == {"a": "left\n", "left": "\n"}


def test_past_a_compaction_the_full_history_is_back(provider, serve, folder):
    session = Session.create(serve(context_window=16000), folder, approval="auto")
    answer_with(provider)
    for number in range(6):
        session.say(say(number, 4000))
    turn(provider, session, "echo 1 > a")
    before = session.do("/compact")["checkpoint_id"]
    turn(provider, session, "echo 2 > a")
    assert SUMMARY in str(provider.requests[-1].messages)
    session.rewind(before)
    session.say("next")
    assert SUMMARY not in str(provider.requests[-1].messages)
    assert say(0, 4000) in contents(provider.requests[-1])
    assert texts(folder) == {"a": "1\n"}


def test_to_a_compaction_in_the_middle_of_a_run(provider, serve, folder):
    session = Session.create(serve(context_window=8000), folder, approval="auto")
    steps = iter([shell(f"echo {n} > step", text=say(n, 3000)) for n in range(12)])
    provider.respond = lambda request: Reply(SUMMARY) if is_summary(request) else next(steps, Reply("ok"))
    session.say("go")
    session.rewind(next(each["id"] for each in session.checkpoints() if each["reason"] == "compaction"))
    assert texts(folder) == {"step": f"{len(session.outcomes()) - 1}\n"}
    assert session.say("next")["status"] == "completed"


def test_files_and_conversation_move_apart(provider, session, folder):
    first = turn(provider, session, "echo 1 > a")
    second = turn(provider, session, "echo 2 > a")
    session.rewind(first["checkpoint_id"], scope="files")
    assert (texts(folder), len(prompts(session)), second.now()["rolled_back"]) == ({"a": "1\n"}, 2, False)
    session.rewind(start_of(session), scope="conversation")
    assert (texts(folder), prompts(session)) == ({"a": "1\n"}, [])
    session.rewind(start_of(session))
    assert texts(folder) == {}


def test_a_dry_run_shows_patches_and_conflicts_and_changes_nothing(provider, session, folder):
    turn(provider, session, "echo 1 > a; echo 1 > b")
    (folder / "b").write_text("mine")
    before = state_of(folder), session.entries(), session.checkpoints()
    preview = session.rewind(start_of(session), dry_run=True)
    assert (paths(preview["files"]), paths(preview["conflicts"])) == (["a"], ["b"])
    assert "\n-1\n" in preview["files"][0]["patch"]
    assert (state_of(folder), session.entries(), session.checkpoints()) == before


def test_the_users_files_stay_also_in_a_folder_that_they_ignored_later(provider, session, folder):
    turn(provider, session, "echo 1 > a")
    (folder / "data").mkdir()
    (folder / "data/precious").write_text("mine")
    (folder / ".gitignore").write_text("data/")
    turn(provider, session, "echo 2 > a")
    session.rewind(start_of(session))
    assert texts(folder) == {"data/precious": "mine", ".gitignore": "data/"}


def test_an_ignored_file_is_put_back_if_a_file_tool_wrote_it(provider, session, folder):
    (folder / ".gitignore").write_text("build")
    (folder / "build").mkdir()
    (folder / "build/a").write_text("old")
    provider.script(write("build/a", "new"), shell("echo 1 > build/b"))
    session.say("go")
    session.rewind(start_of(session))
    assert (texts(folder)["build/a"], texts(folder)["build/b"]) == ("old", "1\n")


def test_an_edit_during_a_wait_for_approval_stays_the_users(provider, server, folder):
    session = Session.create(server, folder)
    provider.script(write("a", "1"), write("b", "2"))
    waiting = session.say("go").answer()
    (folder / "mine").write_text("by hand")
    run = waiting.answer()
    assert paths(server.get(f"{run.path}/diff")["data"]) == ["a", "b"]
    session.rewind(start_of(session))
    assert texts(folder) == {"mine": "by hand"}


@pytest.mark.parametrize("later_turn", [None, "echo 3 >> shared"], ids=["afterwards", "between turns"])
@pytest.mark.parametrize("policy", ["skip", "overwrite"])
def test_a_hand_edit_is_a_conflict_and_each_way_out_can_be_undone(
    provider, session, folder, policy, later_turn
):
    turn(provider, session, "echo 1 > shared; echo 1 > ours")
    (folder / "shared").write_text("mine")
    if later_turn:
        turn(provider, session, later_turn)
    before = texts(folder), session.entries()
    refused = session.post("/rewind", checkpoint_id=start_of(session))
    assert (error_of(refused), paths(refused.json()["conflicts"])) == ((409, "rewind_conflict"), ["shared"])
    assert (texts(folder), session.entries()) == before

    rewound = session.rewind(start_of(session), on_conflict=policy)
    assert texts(folder) == ({"shared": before[0]["shared"]} if policy == "skip" else {})
    session.rewind(rewound["undo_checkpoint_id"])
    assert (texts(folder), session.entries()) == before


def test_another_sessions_edits_stay_and_those_made_at_the_same_time_are_conflicts(provider, session, folder):
    other = Session.create(session.server, folder, approval="auto")
    turn(provider, session, "echo 1 > ours")
    turn(provider, other, "echo 1 > theirs")
    run, gate = held_back(provider, session)
    turn(provider, other, "echo 1 > meanwhile")
    gate.set()
    run.wait()
    assert paths(session.rewind(start_of(session), on_conflict="skip")["conflicts"]) == ["meanwhile"]
    assert texts(folder).keys() == {"theirs", "meanwhile"}


def test_background_processes_of_discarded_runs_are_ended_first(provider, session, folder):
    kept = turn(provider, session, "sleep 300 & echo $! > ../kept")
    turn(provider, session, "sleep 300 & echo $! > ../discarded")
    session.rewind(kept["checkpoint_id"])
    assert [is_alive(pid_in(folder.parent / name)) for name in ("kept", "discarded")] == [True, False]


def test_nested_repositories_are_covered_and_git_is_never_written(provider, session, folder):
    for repository in (folder, folder / "nested"):
        subprocess.run(["git", "init", "-q", repository], check=True)
    (folder / ".git/index.lock").touch()
    first = turn(provider, session, "echo v1 > a; echo v1 > nested/b")
    before = state_of(folder)
    turn(provider, session, "echo v2 > a; echo v2 > nested/b")
    session.rewind(first["checkpoint_id"])
    assert state_of(folder) == before


def test_a_run_in_progress_is_stopped_only_on_request(provider, session, folder):
    run, pid = in_a_tool(provider, session, folder, "echo 1 > a")
    assert error_of(session.post("/rewind", checkpoint_id=start_of(session))) == (409, "session_busy")
    assert is_alive(pid)
    session.rewind(start_of(session), stop=True)
    assert (run.now()["status"], run.now()["rolled_back"], texts(folder)) == ("stopped", True, {})


def test_files_are_not_rewound_under_another_sessions_run(provider, session, folder):
    turn(provider, session, "mkdir inner")
    held_back(provider, Session.create(session.server, folder / "inner"))
    assert error_of(session.post("/rewind", checkpoint_id=start_of(session))) == (409, "workspace_busy")
    session.rewind(start_of(session), scope="conversation")


def test_a_checkpoint_of_an_unrelated_session_is_refused(session):
    foreign = Session.create(session.server).say("hi")["checkpoint_id"]
    assert error_of(session.post("/rewind", checkpoint_id=foreign)) == (400, "checkpoint_unrelated")


@pytest.mark.parametrize("policy", ["fail", "overwrite"])
def test_a_folder_replaced_by_a_link_that_leads_outside_is_refused(
    provider, session, folder, tmp_path, policy
):
    first = turn(provider, session, "mkdir inner; echo 1 > inner/a")
    turn(provider, session, "echo 2 > inner/a; echo 2 > b")
    shutil.move(folder / "inner", tmp_path / "outside")
    (folder / "inner").symlink_to(tmp_path / "outside")
    refused = session.post("/rewind", checkpoint_id=first["checkpoint_id"], on_conflict=policy)
    assert (refused.status_code, "inner" in refused.json()["error"]["message"]) == (409, True)
    assert (texts(tmp_path / "outside"), texts(folder), len(prompts(session))) == (
        {"a": "2\n"},
        {"b": "2\n"},
        2,
    )


def test_a_chain_of_responses_is_rewound_like_any_session(provider, server):
    first = server.ask("one")
    session = Session(server, {"id": first.session})
    server.ask("two", first)
    session.rewind(session.checkpoints()[1]["id"])
    assert prompts(session) == ["one"]
    assert server.ask("three", first).session == session.id
