"""A command's output and a retry, in the terminal."""

from tests.cli.terminal import CTRL_C
from tests.scripted import Failure
from tests.support.gates import waiting_for
from tests.support.native import shell


def test_output_as_it_comes_and_a_retry(terminal, provider, folder):
    provider.script(
        shell(f"echo $((6 * 7)) passed; {waiting_for('gate')}"), Failure(503, "Busy", retry_after=50)
    )
    with terminal("chat") as chat:
        chat.say("Run the tests")
        chat.expect("passed")
        chat.answer("y")
        chat.see("42 passed")
        (folder / "gate").touch()
        chat.see("Retry 1 of 3 in ")
        chat.see("Busy")
        chat.press(CTRL_C)
        chat.expect("Stopped.")
