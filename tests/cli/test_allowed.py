"""What is always allowed for a project, in the chat."""

from tests.scripted import Reply
from tests.support.native import shell


def test_the_chat_grants_lists_and_revokes(terminal, provider):
    provider.script(shell("mkdir a"), Reply("made"))
    with terminal("chat") as chat:
        chat.say("go")
        chat.see("[p]roject")
        chat.answer("p")
        chat.expect("made")
        chat.say("/allowed")
        chat.expect("mkdir with any arguments")
        chat.say("/allowed 1")
        chat.expect("Nothing is always allowed")
