"""Input that arrives while a run is in progress."""

from concurrent.futures import ThreadPoolExecutor

from tests.scripted import Reply
from tests.support.helpers import contents, eventually
from tests.support.native import Session, error_of, held_back, in_a_tool, is_alive, shell


def said(session):
    return [entry["text"] for entry in session.entries("user")]


def test_queued_runs_start_in_order_and_one_can_be_withdrawn(provider, session):
    _, gate = held_back(provider, session)
    second, third, fourth = (session.start(text) for text in ("second", "third", "fourth"))
    assert (second["status"], second["pending_input"]) == ("queued", ["second"])
    assert third.stop()["reason"] == "withdrawn"
    gate.set()
    assert fourth.wait()["status"] == "completed"
    assert said(session) == ["first", "second", "fourth"]


def test_steering_reaches_the_model_behind_the_results_of_the_step(provider, session):
    run, gate = held_back(provider, session, shell("echo out"))
    assert session.start("use tabs", mode="steer")["id"] == run["id"]
    gate.set()
    run.wait()
    assert [text.strip() for text in contents(provider.requests[-1])[-2:]] == ["out", "use tabs"]


def test_steering_during_the_last_step_is_answered(provider, session):
    _, gate = held_back(provider, session)
    steered = session.start("one more thing", mode="steer")
    gate.set()
    steered.wait()
    assert contents(provider.wait_for_requests(2))[-2:] == ["at last", "one more thing"]


def test_steering_that_a_stop_overtook_is_held_and_not_dropped(provider, session):
    run, _ = held_back(provider, session)
    session.start("use tabs", mode="steer")
    run.stop()
    held = session.get("/runs")["data"][0]
    assert (held["held"], held["pending_input"]) == (True, ["use tabs"])
    session.say("go on")
    assert said(session) == ["first", "use tabs", "go on"]


def test_an_interruption_ends_the_tool_and_goes_ahead_of_the_queue(provider, session, folder):
    run, pid = in_a_tool(provider, session, folder)
    queued = session.start("queued")
    assert session.say("urgent", mode="interrupt")["status"] == "completed"
    assert (run.now()["reason"], is_alive(pid)) == ("superseded", False)
    queued.wait()
    assert said(session) == ["work", "urgent", "queued"]


def test_nothing_is_dropped_however_the_modes_race(provider, server):
    session = Session.create(server)
    provider.respond = lambda request: Reply("a few words", chunk=2, delay=0.002)
    sent = [f"{mode} {number}" for number in range(10) for mode in ("queue", "steer", "interrupt")]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda text: session.start(text, mode=text.split()[0]), sent))
    eventually(lambda: session.get()["status"] == "idle", 60)
    assert sorted(said(session)) == sorted(sent)
    assert not any(request.refused for request in provider.requests)


def test_the_queue_has_a_limit(provider, server, monkeypatch):
    monkeypatch.setattr("respool.sessions.runs.submit.MAX_WAITING_INPUTS", 2)
    session = Session.create(server)
    held_back(provider, session)
    for mode in ("queue", "steer"):
        assert [session.post("/runs", input="x", mode=mode).status_code for _ in range(3)] == [200, 200, 429]
    assert error_of(session.post("/runs", input="x")) == (429, "queue_full")
