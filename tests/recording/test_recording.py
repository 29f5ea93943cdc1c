"""What the server makes of hooks' events and a transcript, at the edges of real use."""

import shutil
import time

import pytest

from tests.recording.terminal import FakePi, now
from tests.rewind.support import fill, prompts, reasons, start_of, texts
from tests.support.helpers import eventually
from tests.support.native import error_of

TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@pytest.fixture
def open_pi(home, monkeypatch, request, folder):
    """Pi itself is not installed, so a rewind of the conversation has no copy."""
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    opened = []

    def start(name="one", where=folder):
        opened.append(FakePi(request.getfixturevalue("server"), where, name))
        return opened[-1]

    yield start
    for each in opened:
        each.die()


@pytest.fixture
def pi(open_pi):
    return open_pi()


def codes(answer):
    return [each["code"] for each in answer["warnings"]]


def test_a_recorded_session_is_an_ordinary_one(pi, folder):
    pi.server.do("/api/budgets", name="project", workspace=str(folder), max_tokens=1)
    assert pi.report("start")["session_id"] is None
    pi.turn("echo 1 > a")
    fill(folder, {"mine": "x"})
    pi.turn("echo 2 > a")
    session, (first, second) = pi.session, pi.runs()
    about = session.get()
    assert (about["agent"], about["workspace"], about["title"]) == ("pi", str(folder), "echo 1 > a")
    assert (second["recorded"], second["model"], second["output_text"]) == (True, "m", "done")
    assert pi.server.get("/api/usage", session=session.id)["total"]["calls"] == 4
    # A budget counts its calls, and never holds it up.
    total, budget = pi.server.usage(), pi.server.get("/api/budgets/project")
    assert (budget["state"], budget["spent_tokens"]) == ("reached", sum(total[each] for each in TOKENS))

    done = session.rewind(first["checkpoint_id"])
    assert (texts(folder), codes(done)) == ({"a": "1\n", "mine": "x"}, ["no_rewound_copy"])
    pi.report("end")
    assert prompts(session) == ["echo 1 > a"]


def test_the_agent_is_told_once_what_was_undone_and_not_if_that_was_undone_too(pi):
    pi.turn("echo 1 > a")
    undo = pi.session.rewind(start_of(pi.session), scope="files")["undo_checkpoint_id"]
    pi.session.rewind(undo, scope="files")
    assert pi.turn("echo 2 > a") is None

    pi.session.rewind(pi.runs()[0]["checkpoint_id"], scope="files")
    pi.turn("true", late=True)  # the agent has gone on without the answer
    told = pi.turn("true")
    assert ("- restored a" in told, "- echo 2 > a" in told, "echo 1" in told) == (True, True, False)
    assert pi.turn("true") is None


@pytest.mark.parametrize("how", ["no hook", "late hook"])
def test_a_turn_that_was_missed_is_shown_as_a_gap(pi, folder, how):
    pi.turn("echo 1 > a")
    pi.unseen_turn("echo 2 > b") if how == "no hook" else pi.turn("echo 2 > b", late=True)
    pi.turn("echo 3 > c")
    assert [codes(run) for run in pi.runs()] == [[], ["not_recorded"], []]
    assert (len(prompts(pi.session)), pi.server.usage()["calls"]) == (3, 6)
    assert codes(pi.session.rewind(start_of(pi.session), scope="files")) == ["not_recorded"]
    assert texts(folder) == {"b": "2\n"}


def test_a_turn_outlasts_a_restart_of_the_server(pi, folder):
    pi.begin("echo 1 > a")
    eventually(lambda: prompts(pi.session))
    pi.server.restart()
    pi.answer()
    pi.report("stop")
    pi.settle()
    assert [run["status"] for run in pi.runs()] == ["completed"]
    pi.session.rewind(start_of(pi.session))
    assert texts(folder) == {}


@pytest.mark.sqlite_only
def test_what_changed_after_an_agent_died_unseen_is_a_conflict(pi, folder):
    pi.begin("echo 1 > a")
    pi.message("toolResult", "", toolCallId="call")
    eventually(lambda: prompts(pi.session))
    pi.server.stop()
    pi.die()
    time.sleep(0.05)  # so that it is plainly later
    fill(folder, {"mine": "x"})
    pi.server.start()
    assert [(run["status"], run["reason"]) for run in pi.runs()] == [("interrupted", "agent_exited")]
    assert reasons(pi.session.rewind(start_of(pi.session), dry_run=True)) == {"mine": "after_crash"}


def test_a_prompt_that_was_taken_back_before_any_step_owns_no_edits(pi, folder):
    pi.turn("echo 1 > a")
    before = pi.leaf
    pi.report("prompt")
    pi.message("user", "never mind")
    eventually(lambda: len(prompts(pi.session)) == 2)
    fill(folder, {"mine": "x"})
    pi.leaf = before
    pi.turn("echo 2 > b")
    assert prompts(pi.session) == ["echo 1 > a", "echo 2 > b"]
    pi.session.rewind(start_of(pi.session))
    assert texts(folder) == {"mine": "x"}


def test_a_prompt_in_the_middle_of_a_turn_steers_it(pi):
    pi.begin("echo 1 > a")
    pi.report("prompt")
    pi.message("toolResult", "", toolCallId="call")
    pi.unseen_turn("echo 2 > b")
    pi.report("stop")
    pi.settle()
    assert (len(pi.runs()), prompts(pi.session)) == (1, ["echo 1 > a", "echo 2 > b"])


@pytest.mark.parametrize("event", ["start", "stop", "end"])
def test_an_event_that_a_prompt_has_overtaken_does_not_end_its_turn(pi, folder, event):
    before = now() - 1
    pi.begin("echo 1 > a")
    pi.report(event, at=before)
    pi.answer()
    fill(folder, {"b": "also the agent's"})
    pi.report("stop")
    pi.settle()
    assert [run["status"] for run in pi.runs()] == ["completed"]
    pi.session.rewind(start_of(pi.session))
    assert texts(folder) == {}


def test_the_agent_s_own_rewind_is_a_branch_and_leaves_the_files(pi, folder):
    pi.turn("echo 1 > a")
    after_first = pi.leaf
    pi.turn("echo 2 > b")
    pi.leaf = after_first
    pi.turn("echo 3 > c")
    assert [run["rolled_back"] for run in pi.runs()] == [False, True, False]
    assert prompts(pi.session) == ["echo 1 > a", "echo 3 > c"]
    before_third = pi.session.checkpoints()[-2]["id"]
    pi.session.rewind(before_third)
    assert sorted(texts(folder)) == ["a", "b"]


def test_a_compaction_between_turns_is_an_entry_and_no_turn(pi):
    pi.turn("echo 1 > a")
    pi.turn("echo 2 > b")
    pi.add(type="compaction", summary="So far.", firstKeptEntryId="one-5", usage={"input": 7, "output": 1})
    pi.report("note")
    pi.turn("echo 3 > c")
    kinds = [each["kind"] for each in pi.session.entries()]
    assert (kinds.count("compaction"), len(pi.runs()), pi.server.usage()["calls"]) == (1, 3, 7)
    assert "echo 1" not in str(pi.session.get("/context")["messages"][1:])


def test_a_conversation_that_the_agent_forked_shares_its_history(pi, open_pi, folder):
    pi.turn("echo 1 > a")
    fork = open_pi("two")
    header = fork.file.read_text().replace('"version"', f'"parentSession": "{pi.file}", "version"')
    fork.file.write_text(header + "".join(pi.file.read_text().splitlines(True)[1:]))
    fork.leaf = pi.leaf
    fork.turn("echo 2 > b")
    assert (fork.session.get()["parent_id"], len(fork.runs())) == (pi.session.id, 1)
    assert (fork.session.entries()[:4], pi.server.usage()["calls"]) == (pi.session.entries(), 4)
    fork.session.rewind(start_of(pi.session))
    assert texts(folder) == {}


def test_a_deleted_session_does_not_come_back_when_its_agent_goes_on(pi, cli):
    pi.turn("echo secret > a")
    pi.server.http.delete(pi.session.path).raise_for_status()
    assert cli("import", pi.file, "--json", status=None).json["sessions"] == []
    pi.turn("echo 2 > b")
    assert (prompts(pi.session), pi.server.usage()["calls"]) == (["echo 2 > b"], 4)


def test_an_import_adds_only_what_recording_missed(pi, cli):
    pi.turn("echo 1 > a")
    pi.unseen_turn("echo 2 > b")
    cli("import", pi.file)
    assert [each["id"] for each in pi.server.get("/api/sessions")["data"]] == [pi.session.id]
    assert (prompts(pi.session), pi.server.usage()["calls"]) == (["echo 1 > a", "echo 2 > b"], 4)


def test_stop_ends_the_record_and_says_that_the_agent_goes_on(pi):
    pi.begin("echo 1 > a")
    [run] = eventually(pi.runs)
    stopped = pi.server.do(f"/api/runs/{run['id']}/stop")
    assert (stopped["status"], codes(stopped)) == ("stopped", ["agent_goes_on"])
    pi.answer()
    pi.turn("echo 2 > b")
    assert prompts(pi.session) == ["echo 1 > a", "echo 2 > b"]


def test_a_home_folder_is_recorded_without_snapshots_and_says_so(open_pi, home):
    pi = open_pi(where=home)
    pi.turn("echo 1 > a")
    [warning] = pi.runs()[0]["warnings"]
    assert "A home folder is recorded without snapshots" in warning["message"]
    assert error_of(pi.session.post("/rewind", checkpoint_id=start_of(pi.session))) == (
        409,
        "snapshot_failed",
    )
    pi.session.rewind(start_of(pi.session), scope="conversation")
    assert (prompts(pi.session), pi.server.get("/api/storage")["kinds"]["snapshots"]) == ([], 0)


def test_so_is_a_huge_folder_that_is_no_repository(home, serve, folder, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    fill(folder, {str(number): "x" for number in range(11)})
    pi = FakePi(serve(snapshots={"max_files": 10}), folder)
    pi.turn("true")
    pi.die()
    assert "has over 10 files" in pi.runs()[0]["warnings"][0]["message"]


def test_a_transcript_that_is_gone_costs_the_words_and_not_the_undo(pi, folder):
    pi.begin("echo 1 > a")
    shutil.rmtree(pi.file.parent)
    pi.report("stop")
    pi.settle()
    assert codes(pi.runs()[0]) == ["transcript_unreadable"]
    pi.session.rewind(start_of(pi.session), scope="files")
    assert texts(folder) == {}


def test_only_a_caller_on_this_machine_may_report(server, folder):
    event = {
        "agent": "pi",
        "event": "prompt",
        "session": "s",
        "cwd": str(folder),
        "at": now(),
        "deadline": now(),
    }
    assert error_of(server.http.post("/api/recordings", json=event)) == (403, "local_only")


def test_what_was_erased_is_not_read_again_nor_a_later_summary_of_it(pi):
    pi.turn("echo zqsecret")
    pi.server.do(f"/api/entries/{pi.session.entries()[0]['id']}/erase", text="zqsecret")
    pi.turn("echo 2 > b")
    pi.add(type="compaction", summary="It said zqsecret.", firstKeptEntryId="one-5")
    pi.report("note")
    pi.turn("echo 3 > c")
    assert prompts(pi.session) == ["echo [erased]", "echo 2 > b", "echo 3 > c"]
    assert "zqsecret" not in pi.server.http.get(f"{pi.session.path}/export").text
