"""What a user has in the agent itself, they have through Respool."""

import re

import pytest

from respool.agents.registry import driver_of
from respool.config import Settings
from tests.agents.bench import PATIENCE
from tests.agents.setups import names, real
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import eventually, image, png


def able_to(ability):
    able = [name for name in names() if getattr(driver_of(Settings(), name).product.abilities, ability)]
    return pytest.mark.parametrize("agent", [real(name) for name in able])


def test_instructions_images_and_steering_reach_the_model(external_agent):
    bench = external_agent
    session = bench.open("ask", instructions="Speak like a pirate.")
    bench.provider.script(bench.shell("sleep 1"), Reply("steered"))
    run = session.say([{"type": "input_text", "text": "question-1"}, image(png(64, 64))])
    request = bench.provider.requests[-1]
    assert (len(request.images), "Speak like a pirate." in request.text) == (1, True)

    assert session.start("turn left", mode="steer")["id"] == run["id"]
    assert run.answer("allow")["output_text"] == "steered"
    assert "turn left" in bench.provider.requests[-1].text
    assert [entry["kind"] for entry in session.entries()] == [
        "user",
        "assistant",
        "tool_result",
        "user",
        "assistant",
    ]


@able_to("slash_commands")
def test_a_slash_command_is_the_agents_own(agent, bench_for):
    bench = bench_for(agent)
    assert bench.session.say("/greet Ada")["status"] == "completed"
    assert "Say hello to Ada" in bench.provider.requests[-1].text


@able_to("questions")
def test_a_question_waits_for_its_answer(agent, bench_for, cli):
    bench = bench_for(agent)
    bench.provider.script(
        Reply(calls=[bench.setup.question("Which colour?", ["red", "teal"])]), Reply("noted")
    )
    run = bench.session.say("question-1")
    [asked] = run["pending_approvals"]
    assert (asked["kind"], asked["choices"]) == ("question", ["red", "teal"])
    assert asked["text"].startswith("Which colour?")
    assert "--answer" in cli("approve", "--yes", status=1).err
    answered = cli("approve", "--answer", "2", "--wait", "--json")
    assert ("2. teal" in answered.err, answered.json["output_text"]) == (True, "noted")
    assert "teal" in str(bench.provider.requests[-1].messages[-1])


@pytest.mark.real_agents
def test_a_plan_of_claude_code_waits_for_approval(bench_for, cli):
    bench = bench_for("claude")
    session = bench.open("ask")
    bench.provider.script(
        Reply(calls=[Call("EnterPlanMode")]), Reply(calls=[Call("ExitPlanMode", {"plan": "?"})])
    )
    session.say("question-1")  # its complaint names the file that the plan belongs in
    plan_file = re.search(r"/\S+/plans/\S+\.md", bench.provider.requests[-1].text)[0]
    bench.provider.script(
        bench.write(plan_file, "Walls."), Reply(calls=[Call("ExitPlanMode")]), Reply("replanned")
    )
    run = session.say("question-2").answer("allow")
    assert [(each["kind"], each["text"]) for each in run["pending_approvals"]] == [("plan", "Walls.")]
    denied = cli("approve", "--reason", "Roof first.", "--wait", "--json")
    assert ("Walls." in denied.err, denied.json["output_text"]) == (True, "replanned")
    assert "Roof first." in bench.provider.requests[-1].text


@pytest.mark.real_agents
def test_a_plan_of_opencode_waits_for_approval(bench_for):
    planning = {"OPENCODE_EXPERIMENTAL_PLAN_MODE": "1", "OPENCODE_CONFIG_CONTENT": '{"default_agent":"plan"}'}
    bench = bench_for("opencode", agents={"opencode": {"env": planning}})
    bench.provider.script(Reply(calls=[Call("plan_exit")]), Reply("building"))
    run = bench.open("ask").say("question-1")
    assert [each["kind"] for each in run["pending_approvals"]] == ["plan"]
    assert run.answer("allow")["output_text"] == "building"


@able_to("child_agents")
def test_a_child_agent_is_held_for_approval_shown_and_billed(agent, bench_for):
    bench = bench_for(agent)
    session = bench.open("ask")
    of_child = [bench.shell("touch 7.txt"), Reply("child-answer")]
    of_parent = [Reply(calls=[call]) for call in bench.setup.child("child-task")] + [
        Reply("parent-answer", input_tokens=11_000)
    ]
    bench.provider.respond = lambda request: (of_parent if "question-1" in request.text else of_child).pop(0)
    run = session.say("question-1")
    assert ([each["command"] for each in run["pending_approvals"]], bench.files()) == (["touch 7.txt"], [])
    assert (run.answer("allow")["output_text"], bench.files()) == ("parent-answer", [7])
    assert "child-answer" in "".join(text for _, text in session.results())
    assert session.get("/context")["tokens"] == 11_000
    bench.assert_ledger_is_true()


def test_a_refused_login_fails_the_run_and_not_the_session(external_agent):
    bench = external_agent
    bench.provider.respond = lambda request: Failure(401, "this key is revoked")
    run = bench.session.start("question-1")
    eventually(lambda: run.now()["status"] == "failed", PATIENCE)
    assert "revoked" in run.now()["error"]["message"]
    bench.probe()


@pytest.mark.real_agents
def test_an_idle_agent_is_closed_and_resumed(bench_for):
    bench = bench_for("pi", agents={"pi": {"idle_seconds": 0.1}})
    bench.turn(1)
    eventually(lambda: not bench.processes())
    assert bench.remembered() == [1]
