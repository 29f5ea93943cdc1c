"""What holds for every agent. Real agents start slowly, so each test tells a story of several steps."""

import os

from tests.agents.bench import turns_in, warnings_of
from tests.scripted import Reply
from tests.support.native import Session, is_alive
from tests.support.server import TOKEN, ProcessServer


def test_rewind_past_a_stopped_turn_and_undo_it(any_agent):
    bench, session = any_agent, any_agent.session
    first = bench.turn(1)
    run, tool = bench.long_turn(2)
    stopped = run.stop()
    assert stopped["status"] == "stopped"
    assert not is_alive(tool) and not bench.processes()
    assert session.outcomes() == ["ok", "interrupted"]
    bench.turn(3)
    spent = bench.server.usage()

    rewound = session.rewind(first["checkpoint_id"])
    bench.server.restart()
    assert bench.server.usage() == spent
    assert (bench.remembered(), bench.files()) == ([1], [1])

    session.rewind(rewound["undo_checkpoint_id"])
    assert (bench.remembered(), bench.files()) == ([1, 2, 3], [1, 2, 3])

    session.rewind(stopped["checkpoint_id"])
    assert (bench.remembered(), bench.files()) == ([1, 2], [1, 2])
    bench.assert_ledger_is_true()


def test_a_budget_ends_a_turn_between_steps(external_agent, provider):
    bench = external_agent
    provider.fixed_usage = {"input_tokens": 1000, "output_tokens": 10}
    provider.respond = lambda request: bench.shell("sleep 0.3")
    bench.server.do("/api/budgets", name="b", max_tokens=1500)
    run = bench.session.do("/runs", input="Go on for ever.", wait=True)
    assert (run["status"], run["reason"]) == ("stopped", "spending_limit")
    assert 2020 <= bench.server.get("/api/budgets/b")["spent_tokens"] <= 3030
    assert bench.server.rows("SELECT * FROM budget_holds") == []


def test_rewind_past_a_killed_agent(external_agent):
    bench, session = external_agent, external_agent.session
    first = bench.turn(1)
    run, tool = bench.long_turn(2)
    bench.kill_agent(tool)
    killed = run.wait()
    assert (killed["status"], killed["error"]["code"]) == ("failed", "agent_exited")
    assert not is_alive(tool) and not bench.processes()
    bench.turn(3)

    session.rewind(first["checkpoint_id"])
    bench.server.restart()
    assert (bench.remembered(), bench.files()) == ([1], [1])

    session.rewind(killed["checkpoint_id"])
    assert (bench.remembered(), bench.files()) == ([1, 2], [1, 2])


def test_rewind_past_a_compaction_and_to_the_start(any_agent):
    bench, session = any_agent, any_agent.session
    first = bench.turn(1)
    bench.provider.script(Reply("answer-2 " + "and so on " * 2000, cached=3), Reply("answer-3"))
    session.say("question-2")
    session.say("question-3")
    held = []

    def summarise(request):
        held.append(bench.server.rows("SELECT COUNT(*) FROM budget_holds"))
        return Reply("the-summary")

    bench.provider.respond = summarise
    bench.server.do("/api/budgets", name="b", max_tokens=10**9)
    compacted = session.do("/compact")
    assert held[0] == [(1,)]
    assert compacted["tokens_after"] < compacted["tokens_before"]
    assert len(session.entries("compaction")) == 1
    _, request = bench.probe()
    assert "the-summary" in request.text and "answer-1" not in request.text

    session.rewind(first["checkpoint_id"])
    assert bench.remembered() == [1]
    assert "answer-1" in bench.provider.requests[-1].text
    assert "the-summary" not in bench.provider.requests[-1].text

    session.rewind(session.checkpoints()[0]["id"])
    assert (bench.remembered(), bench.files()) == ([], [])
    bench.assert_ledger_is_true()


def test_an_approval_allowed_denied_and_stopped(any_agent):
    bench = any_agent
    session = bench.open("ask")
    bench.provider.script(bench.shell("touch 1.txt"), bench.write("2.txt", "two\n"), Reply("done"))
    run = session.say("question-1")
    assert (run["status"], bench.files()) == ("waiting", [])
    assert run["pending_approvals"][0]["command"] == "touch 1.txt"
    run = run.answer("allow")
    assert (run["status"], bench.files()) == ("waiting", [1])
    assert run.answer("allow")["status"] == "completed"
    assert (bench.folder / "2.txt").read_text() == "two\n"

    bench.provider.script(bench.shell("touch 3.txt"), Reply("then not"))
    assert session.say("question-2").answer("deny")["output_text"] == "then not"

    bench.provider.script(bench.write("4.txt", "four\n"))
    run = session.say("question-3")
    assert run["status"] == "waiting"
    run = run.stop()
    assert (run["status"], run["pending_approvals"], bench.processes()) == ("stopped", [], [])
    assert session.outcomes() == ["ok", "ok", "denied", "not_started"]
    assert (bench.remembered(), bench.files()) == ([1, 2, 3], [1, 2])


def test_a_server_that_is_killed_mid_tool_recovers_the_turn(any_agent, pytestconfig):
    bench = any_agent
    bench.server.stop()
    flags = ("--upstream", bench.provider.url, "--model", "scripted")
    source = str(pytestconfig.rootpath / "src")  # another checkout may be the installed one
    with ProcessServer(bench.server.data, *flags, **os.environ, PYTHONPATH=source) as bench.server:
        session = bench.open()
        bench.provider.script(bench.shell("env"), Reply("answer-1"))
        session.say("question-1")
        assert "HOME=" in session.results()[0][1] and TOKEN not in session.results()[0][1]
        run, tool = bench.long_turn(2)
        bench.server.restart()
        cut = run.now()
        assert (cut["status"], session.outcomes()) == ("interrupted", ["ok", "unknown"])
        assert not is_alive(tool)

        fork = Session(bench.server, session.do("/fork", checkpoint_id=cut["checkpoint_id"]))
        assert bench.remembered(fork) == [1, 2]


def test_history_is_handed_over_and_rescued(external_agent):
    bench = external_agent
    source = Session.create(bench.server, bench.folder)
    bench.provider.script(Reply("answer-1"))
    source.say("question-1")
    bench.session = Session(bench.server, source.do("/fork", agent=bench.agent))
    assert bench.session.get()["resume_command"] is None
    assert warnings_of(bench.session.say("question-2")) == ["handed_over"]
    assert turns_in(bench.provider.requests[-1]) == [1, 2]
    assert bench.session.get()["resume_command"].startswith(f"cd {bench.folder} && {bench.agent} ")
    assert bench.session.get("/context")["estimate"]

    bench.lose_conversations()
    run, request = bench.probe()
    assert (warnings_of(run), turns_in(request)) == (["conversation_lost", "handed_over"], [1, 2])

    back = Session(bench.server, bench.session.do("/fork", agent="builtin"))
    assert bench.remembered(back) == [1, 2]
