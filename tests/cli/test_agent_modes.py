"""An agent's own modes and commands, in the chat."""

from tests.agents.acp.test_small_agent import Small, said
from tests.cli.terminal import DOWN


def test_a_mode_is_picked_and_a_command_is_completed(terminal, serve, folder, tmp_path):
    small = Small(serve, folder, tmp_path / "agent")
    small.turn(1)
    small.script(said("All tidy."))
    with terminal("chat", "-s", small.session.id) as chat:
        chat.say("/mode wild")
        chat.see("Give one of careful, bold.")
        chat.say("/mode")
        chat.answer(f"{DOWN}\r", end="")
        chat.see("The mode is now bold.")
        chat.say("/tid", end="")
        chat.see("Tidies up.")
        chat.press("y\r")
        chat.see("All tidy.")
    assert small.heard("conversation")[-1][-1] == "/tidy"
    assert small.heard("session/set_mode")[-1]["modeId"] == "bold"
