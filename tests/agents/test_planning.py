"""Plan mode and a person's own command, with the real agents."""

import json
import re
import subprocess
import threading

import pytest

from tests.agents.bench import warnings_of
from tests.scripted import Call, Reply
from tests.support.helpers import eventually

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(300)]


def asked(run):
    return [(each["kind"], each["text"].strip()) for each in run["pending_approvals"]]


def proposing(plan):
    return Reply(f"<proposed_plan>\n{plan}\n</proposed_plan>")


def test_a_plan_and_a_persons_command_come_before_the_work(external_agent):
    bench = external_agent
    (bench.folder / "notes").write_text("read-me")
    bench.provider.script(
        bench.write("1.txt", "1"), bench.shell("touch 1.txt"), bench.shell("cat notes"), Reply("answer-1")
    )
    run = bench.session.say("question-1", planning=True)
    assert (run["output_text"], run["planning"], bench.files()) == ("answer-1", True, [])
    told = bench.provider.requests[-1].text
    assert "Put it in your plan instead" in told
    assert "read-me" in told

    bench.session.do("/commands", command="echo $((6 * 7))-said | tee 2.txt", wait=True)
    working = bench.turn(3)
    told = bench.provider.requests[-1].text
    assert (told.count("42-said"), told.count("answer-1"), bench.files()) == (1, 1, [2, 3])
    assert (warnings_of(run), warnings_of(working)) == ([], [])


def test_a_rewind_keeps_or_drops_a_command_that_the_agent_has_yet_to_hear_of(bench_for):
    bench = bench_for("claude")
    first = bench.turn(1)
    command = bench.session.do("/commands", command="echo $((6 * 7))-said | tee 2.txt", wait=True)
    bench.session.say("/greet Ada")
    assert "Say hello to Ada" in bench.provider.requests[-1].text
    for run, times in ((command, 1), (first, 0)):
        bench.session.rewind(run["checkpoint_id"])
        assert bench.remembered() == [1]
        assert (bench.provider.requests[-1].text.count("42-said"), bench.files().count(2)) == (times, times)


def test_a_compaction_leaves_a_command_whole_for_the_next_turn(bench_for):
    bench = bench_for("codex")
    bench.turn(1)
    bench.session.do("/commands", command="echo $((6 * 7))-said", wait=True)
    bench.provider.script(Reply("the-summary"))
    assert warnings_of(bench.session.do("/compact")) == []
    run, request = bench.probe()
    assert (request.text.count("the-summary"), request.text.count("42-said"), warnings_of(run)) == (1, 1, [])


def test_what_codexs_own_rules_let_through_is_named(bench_for):
    bench = bench_for("codex")
    (bench.home / ".codex/rules").mkdir()
    (bench.home / ".codex/rules/default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    bench.provider.script(bench.shell("touch 1.txt"))
    run = bench.session.say("question-1", planning=True)
    assert warnings_of(run) == ["agent_rules_apply", "changed_while_planning"]


def test_claude_code_drafts_its_plan_and_goes_on_once_a_person_allows_it(bench_for):
    bench = bench_for("claude")
    bench.session.say("question-1", planning=True)
    plan_file = re.search(r"/\S+/plans/\S+\.md", bench.provider.requests[-1].text)[0]
    bench.provider.script(
        bench.write(plan_file, "Walls."), Reply(calls=[Call("ExitPlanMode")]), bench.write("1.txt", "1")
    )
    run = bench.session.say("question-2", planning=True)
    assert asked(run) == [("plan", "Walls.")]
    assert (run.answer()["planning"], bench.files()) == (False, [1])

    bench.session.say("question-3", planning=True)
    bench.server.restart()
    bench.provider.script(Reply(calls=[Call("ExitPlanMode")]))
    bench.session.say("question-4")
    assert "not in plan mode" in bench.session.results()[-1][1]


def test_codex_puts_its_questions_and_its_plan_to_the_person(bench_for):
    bench = bench_for("codex")
    config = bench.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("default_mode_request_user_input = true", ""))
    question = Reply(calls=[bench.setup.question("Which colour?", ["red", "teal"])])
    bench.provider.script(
        question, proposing("Walls."), proposing("Roof."), bench.shell("touch 1.txt"), Reply("built")
    )
    run = bench.session.say("question-1", planning=True)
    assert run["pending_approvals"][0]["choices"] == ["red", "teal"]
    run = run.answer(result="teal")
    assert asked(run) == [("plan", "Walls.")]
    run = run.answer("deny", result="Roof first.")
    assert (asked(run), run["planning"]) == ([("plan", "Roof.")], True)
    bench.session.start("Use slate.", mode="steer")
    run = run.answer()
    assert (run["output_text"], run["planning"], bench.files()) == ("built", False, [1])
    assert all(each in bench.provider.requests[-1].text for each in ("Roof first.", "Use slate."))

    bench.provider.script(proposing("Paint."), proposing("Nails."))
    declined = bench.session.say("question-2", planning=True).answer("deny")
    assert (declined["status"], declined["output_text"].strip()) == ("completed", "Paint.")
    assert bench.session.say("question-3", planning=True).stop()["status"] == "stopped"
    bench.provider.script(question, Reply("no plan mode"))
    assert bench.session.say("question-4")["output_text"] == "no plan mode"  # it has no questions there
    bench.session.rewind(run["checkpoint_id"])
    assert bench.remembered() == [1]
    bench.assert_ledger_is_true()


def test_a_question_that_codex_does_not_wait_for_is_answered_during_its_turn_or_after(bench_for):
    bench = bench_for("codex")
    listed = subprocess.run(["codex", "debug", "models", "--bundled"], capture_output=True, check=True).stdout
    tool = "request_user_input_async"
    newer = next(
        each for each in json.loads(listed)["models"] if tool in each["experimental_supported_tools"]
    )
    plain = {"slug": "scripted", "use_responses_lite": False, "tool_mode": None, "prefer_websockets": False}
    catalog, config = bench.home / "models.json", bench.home / ".codex/config.toml"
    catalog.write_text(json.dumps({"models": [newer | plain]}))
    config.write_text(f'model_catalog_json = "{catalog}"\n{config.read_text()}')
    question = Reply(
        calls=[Call(tool, {"questions": [{"title": "Which colour?", "options": ["red", "teal"]}]})]
    )

    gate = threading.Event()
    bench.provider.script(question, Reply("meanwhile", gate=gate), Reply("noted"))
    run = bench.session.say("question-1")
    assert (asked(run), run["pending_approvals"][0]["choices"]) == (
        [("question", "Which colour?")],
        ["red", "teal"],
    )
    bench.provider.wait_for_requests(2)
    run.post("/approvals", call_id=run["pending_approvals"][0]["call_id"], decision="allow", result="ochre")
    gate.set()
    assert (run.wait()["output_text"], bench.provider.requests[-1].text.count("ochre")) == ("noted", 1)

    bench.provider.script(question, Reply("waiting"), Reply("noted again"))
    run = bench.session.say("question-2")
    eventually(lambda: run.now()["output_text"] == "waiting")
    assert run.answer(result="sienna")["output_text"] == "noted again"
    assert bench.provider.requests[-1].text.count("sienna") == 1
