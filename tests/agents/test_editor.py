"""An external agent behind `respool acp`."""

from contextlib import closing

import pytest

from tests.agents.acp.test_small_agent import Small, asks, said
from tests.agents.setups import real
from tests.editors.editor import Editor, diffs, texts
from tests.scripted import Call, Reply


@pytest.mark.parametrize("agent", [real("claude")])
def test_its_edits_questions_and_plans_reach_the_editor(agent, bench_for, provider, folder):
    bench = bench_for(agent)
    question = Reply(calls=[bench.setup.question("Which colour?", ["red", "blue"])])
    with closing(Editor(folder).bridge(bench.server.data, agent=agent)) as editor:
        provider.script(bench.write("a.txt", "one\n"), question, question, Reply("Done."))
        edit = editor.new().start("go").asked()
        assert diffs(edit.call) == [(str(folder / "a.txt"), None, "one\n")]
        edit.choose("Allow once")
        editor.asked().choose("blue")
        editor.asked().choose("Write my own answer")
        assert editor.finish() == "end_turn"
        assert editor.say("mauve") == "end_turn"
        assert ["blue" in texts(call) for call in editor.calls()[1:]] == [True, False]
        assert "mauve" in provider.requests[-1].text
        assert editor.text().endswith("Done.")
        editor.say("/undo", choosing=["Undo"])
        assert not (folder / "a.txt").exists()

        editor.do("set_session_mode", session_id=editor.id, mode_id="plan")
        provider.script(
            Reply(calls=[Call("EnterPlanMode")]), Reply(calls=[Call("ExitPlanMode")]), Reply("Did it.")
        )
        plan = editor.start("think").asked()
        assert (plan.call.kind, plan.call.title) == ("switch_mode", "The agent's plan")
        plan.choose("Go ahead")
        assert editor.finish() == "end_turn"
        assert editor.seen("current_mode_update")[-1].current_mode_id == "ask"


def test_its_own_modes_commands_and_models_join_the_menus(serve, folder, tmp_path):
    small = Small(serve, folder, tmp_path / "small")
    small.script(said("Done."))
    with closing(Editor(folder).bridge(small.server.data, agent="small")) as editor:
        assert editor.new().say("/tidy") == "end_turn"
        commands = editor.seen("available_commands_update")[-1].available_commands
        assert [each.name for each in commands][-2:] == ["model", "tidy"]
        menus = editor.seen("config_option_update")[-1].config_options
        offered = [[each.value for each in menu.options] for menu in menus[1:]]
        assert offered == [["default", "s", "l"], ["careful", "bold"]]
        editor.do("set_config_option", session_id=editor.id, config_id="agent_mode", value="bold")
        editor.say("go")
    assert [each["modeId"] for each in small.heard("session/set_mode")] == ["bold"]


def test_a_restored_mode_its_own_compaction_and_a_plan_that_is_declined_once(serve, folder, tmp_path):
    small = Small(serve, folder, tmp_path / "small")
    small.behave(commands=[{"name": "compress", "description": "Compresses."}])
    with closing(Editor(folder).bridge(small.server.data, agent="small").new()) as editor:
        editor.do("set_config_option", session_id=editor.id, config_id="agent_mode", value="bold")
        small.script(said("Done."))
        editor.say("go")
        editor.say("/compact the tests")
        assert small.heard("conversation")[-1] == ["go", "/compress the tests"]
        assert small.heard("session/set_mode")[0]["modeId"] == "bold"

        editor.do("set_session_mode", session_id=editor.id, mode_id="plan")
        small.script(asks("1", kind="switch_mode", title="The plan."))
        assert editor.say("think", choosing=["Keep planning"]) == "end_turn"
        editor.say("/undo", choosing=["Undo"])
        assert "starts a new one" in texts(editor.calls()[-1])
