"""Messages that wait: holding, sending, editing and withdrawing them."""

import threading

from tests.scripted import Failure, Reply
from tests.support.native import Session, held_back


def said(session):
    return [entry["text"] for entry in session.entries("user") if entry["role"] == "user"]


def test_held_messages_wait_until_each_is_sent(provider, process):
    session = Session.create(process)
    run, _ = held_back(provider, session)
    one, two = session.start("one", attended=True), session.start("two")
    run.stop()
    assert run.post("/resume", attended=True, wait=True).json()["status"] == "completed"
    gate = threading.Event()
    provider.script(Reply("corrected", gate=gate))
    session.start("correction", attended=True)
    behind = session.start("behind it", attended=True)
    gate.set()
    assert behind.wait()["status"] == "completed"
    process.restart()
    assert [each.wait()["hold_reason"] for each in (one, two)] == ["stopped", "stopped"]

    assert two.post("/resume", attended=True, wait=True).json()["status"] == "completed"
    assert one.now()["held"]
    assert said(session) == ["first", "correction", "behind it", "two"]


def test_a_program_s_input_lets_its_own_held_runs_go_on_and_not_a_person_s(provider, server):
    session = Session.create(server)
    run, _ = held_back(provider, session)
    personal, _ = session.start("a person's", attended=True), session.start("a program's")
    run.stop()
    session.say("more")
    assert said(session) == ["first", "a program's", "more"]
    assert personal.resume()["status"] == "completed"
