"""Messages on hold, in the terminal."""

from tests.runs.test_queue import said
from tests.support.helpers import eventually
from tests.support.native import held_back


def test_a_correction_passes_the_held_messages_and_each_is_sent_or_withdrawn(terminal, session, provider):
    run, _ = held_back(provider, session)
    session.start("send me")
    unwanted = session.start("withdraw me")
    run.stop()
    with terminal("chat", "--session", session.id) as chat:
        chat.expect("2 messages on hold")
        chat.say("correction")
        chat.expect("tokens in context")
        chat.say("/held")
        chat.answer("s")
        chat.expect("withdraw me")
        chat.answer("w")
        eventually(lambda: unwanted.now()["reason"] == "withdrawn")
    eventually(lambda: len(said(session)) > 2)
    assert said(session) == ["first", "correction", "send me"]
