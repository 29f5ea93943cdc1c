"""An external agent behind a chat app."""

import pytest

from tests.agents.setups import real
from tests.chats.bridging import Bridge
from tests.chats.discord_stand_in import DiscordStandIn
from tests.scripted import Call, Reply


@pytest.mark.parametrize("agent", [real("claude")])
def test_its_questions_and_plans_reach_the_chat(agent, bench_for, provider, folder):
    bench = bench_for(agent)
    question = Reply(calls=[bench.setup.question("Which colour?", ["red", "blue"])])
    planning = [Reply(calls=[Call("EnterPlanMode")]), Reply(calls=[Call("ExitPlanMode")])]
    provider.script(question, question, *planning, Reply("Did it."))
    with DiscordStandIn() as app:
        bridge = Bridge(app, bench.server, folder, agents=[agent])
        try:
            bridge.start(agent=agent).say("go")
            first = app.wait_for_buttons(bridge.chat)
            assert bridge.press(first, "2. blue", bridge.paired("Bob")) == "Answered “blue”."
            app.wait(lambda: [each for each in app.posted(bridge.chat) if each.buttons and each is not first])
            plan = bridge.ask("mauve", "The plan")
            assert bridge.press(plan, "Go ahead") == "Allowed."
            bridge.sees("Did it.")
        finally:
            bridge.stop()
    assert "mauve" in provider.requests[-1].text
    assert [run["planning"] for run in bridge.runs()] == [False]
