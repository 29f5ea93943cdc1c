"""A provider's answer is cut at a limit, and every client is told so in its own protocol."""

import pytest

from tests.doors.clients import CLIENTS
from tests.scripted import Call, Raw, Reply
from tests.support.helpers import user
from tests.support.native import Session

LONG = "0123456789" * 3000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr("respool.models.draft.MAX_CHARACTERS", 1000)
    monkeypatch.setattr("respool.models.draft.MAX_PARTS", 10)


def ask(server, door, stream):
    """The text that a client gets, whether it is told that this was cut, and the stored answer."""
    if door == "responses":
        done = server.ask("Go", stream=stream)
        return done.text, done["status"] == "incomplete", server.entries(done.session)[-1]
    if door == "messages":
        said = CLIENTS[door](server).say("Go", stream=stream)
        return said.text, said.body["stop_reason"] == "max_tokens", server.entries(said.session)[-1]
    completions = server.sdk.chat.completions.with_raw_response
    raw = completions.create(model="scripted", messages=[user("Go")], stream=stream)
    choices = [choice for each in (raw.parse() if stream else [raw.parse()]) for choice in each.choices]
    text = "".join((each.delta if stream else each.message).content or "" for each in choices)
    return text, choices[-1].finish_reason == "length", server.entries(raw.headers["x-session-id"])[-1]


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_a_long_text_is_cut_in_every_door(server, provider):
    for door in CLIENTS:
        for stream, chunk in [(False, 300), (True, 300), (True, None)]:
            provider.script(Reply(LONG, chunk=chunk))
            text, is_cut, stored = ask(server, door, stream)
            assert is_cut, (door, stream)
            assert text in (LONG[:900], LONG[:1000])
            assert (stored["text"], stored["stop"]) == (text, "length")


@pytest.mark.parametrize("limit", ["sse.MAX_FRAME_BYTES", "transport.MAX_REPLY_BYTES"])
def test_a_reply_of_too_many_bytes_keeps_its_start(server, provider, monkeypatch, limit):
    monkeypatch.setattr("respool.models.draft.MAX_CHARACTERS", len(LONG))
    monkeypatch.setattr(f"respool.models.{limit}", 10_000)
    for door, stream in [("chat", True), ("responses", False), *[("chat", False)] * ("FRAME" in limit)]:
        provider.script(Reply(LONG, chunk=None if "FRAME" in limit else 100))
        text, is_cut, _ = ask(server, door, stream)
        assert is_cut
        assert 0 < len(text) < len(LONG)
        assert LONG.startswith(text)


def deltas(*each):
    return Raw(
        [{"choices": [{"delta": delta}]} for delta in each] + [{"choices": [{"finish_reason": "stop"}]}]
    )


def test_a_native_run_names_the_limit_runs_no_call_and_goes_on(server, provider, folder, monkeypatch):
    monkeypatch.setattr("respool.models.draft.MAX_EXTRA_BYTES", 1000)
    monkeypatch.setattr("respool.models.transport.MAX_REPLY_CONTAINERS", 1000)
    session = Session.create(server, folder, approval="auto")
    write = Call("write", {"path": "a", "content": "a"})
    for reply, limit in [
        (Reply("Hi", reasoning=LONG), "1,000 characters"),
        (Reply(calls=[write, Call("write", {"path": "b", "content": LONG})]), "1,000 characters"),
        (deltas(*[{"content": "a"}, {"reasoning": "b"}] * 20), "10 parts"),
        (deltas({"content": "a"}, *[{}] * 2000), "1,000 objects and lists"),
        (deltas({"content": "a", "unknown": LONG}), "fields beside its text"),
    ]:
        provider.script(reply)
        run = server.do(f"{session.path}/runs", input="Go", wait=True)
        assert (run["status"], run["reason"]) == ("completed", "max_output_tokens")
        assert limit in {each["code"]: each["message"] for each in run["warnings"]}["answer_too_long"]
    assert not (folder / "a").exists()
    provider.script(Reply("Fine"))
    assert server.do(f"{session.path}/runs", input="Go", wait=True)["output_text"] == "Fine"
