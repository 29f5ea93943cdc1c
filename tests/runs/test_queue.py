"""Messages that wait: holding, sending, editing and withdrawing them."""

import base64
import threading

import pytest

from tests.scripted import Failure, Reply
from tests.support.native import Session, error_of, held_back

PDF = b"%PDF-1.7 \xff"


def file(name, data):
    return {"type": "input_file", "filename": name, "file_data": base64.b64encode(data).decode()}


def typed(text):
    return {"type": "input_text", "text": text}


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


def test_a_failure_holds_a_person_s_messages_and_a_program_s_go_on(provider, server):
    session = Session.create(server)
    run, gate = held_back(provider, session, Reply("half", error_after=(1, Failure(400, "out of tea"))))
    personal, scripted = session.start("a person's", attended=True), session.start("a program's")
    gate.set()
    assert (run.wait()["status"], scripted.wait()["status"]) == ("failed", "completed")
    assert (personal.wait()["status"], personal.now()["hold_reason"]) == ("queued", "failed")


def test_only_a_message_that_has_not_started_is_edited_or_withdrawn(provider, server):
    session = Session.create(server)
    run, gate = held_back(provider, session)
    queued, last = session.start([typed("old"), file("a.txt", b"kept")]), session.start("last")
    assert server.http.patch(queued.path, json={"text": "new"}).json()["pending_messages"] == [
        {"text": "new", "files": ["a.txt"], "images": 0}
    ]
    assert error_of(server.http.patch(last.path, json={"text": " "})) == (400, "empty_input")
    assert error_of(server.http.patch(run.path, json={"text": "late"})) == (409, "run_not_queued")
    assert error_of(run.post("/withdraw")) == (409, "run_not_queued")
    gate.set()
    assert last.wait()["status"] == run.now()["status"] == "completed"
    assert said(session) == ["first", "new\nThe file a.txt:\nkept", "last"]


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_files_reach_the_model_on_each_wire(provider, serve, wire):
    session = Session.create(serve(wire=wire))
    texts = [file(name, f"{name} café".encode(name)) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")]
    assert session.say([*texts, file("a.pdf", PDF)])["status"] == "completed"
    sent = str(provider.requests[-1].body)
    assert sent.count(" café") == 4 and base64.b64encode(PDF).decode() in sent
    assert session.get()["title"] == "utf-8-sig, utf-16, utf-32, cp1252, a.pdf"


def test_a_file_that_the_model_refuses_is_named_and_does_not_wedge_the_session(provider, server):
    session = Session.create(server)
    provider.script(Failure(400, "unsupported content[].type"))
    run = session.say([typed("read it"), file("a.pdf", PDF)])
    assert (run["status"], run["warnings"][0]["code"]) == ("completed", "file_hidden")
    assert "a.pdf" in run["warnings"][0]["message"]
    session.say("and now?")
    assert base64.b64encode(PDF).decode() not in str(provider.requests[-1].body)
