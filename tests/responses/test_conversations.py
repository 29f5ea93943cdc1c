"""A conversation is a session."""

import threading
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER, contents, image, png, user
from tests.support.native import Session, error_of


class Conversation:
    def __init__(self, server, *items):
        self.server, self.api = server, server.sdk.conversations
        self.id = self.api.create(items=list(items)).id

    def items(self, order="asc", **options):
        return list(self.api.items.list(self.id, order=order, **options))

    def add(self, *items):
        return self.api.items.create(self.id, items=list(items)).data

    def delete(self, item):
        assert self.api.items.delete(item.id, conversation_id=self.id).id == self.id

    def ask(self, input, **body):
        return self.server.ask(input, conversation=self.id, **body)


def call(number):
    return {"type": "function_call", "call_id": f"c{number}", "name": "weather", "arguments": "{}"}


def output(number):
    return {"type": "function_call_output", "call_id": f"c{number}", "output": f"result {number}"}


def test_its_life(server, provider, stream):
    api, talk = server.sdk.conversations, Conversation(server, user("one"))
    assert api.update(talk.id, metadata={"a": "b"}).metadata == api.retrieve(talk.id).metadata == {"a": "b"}
    answer = server.ask("two", conversation={"id": talk.id}, stream=stream)
    [added] = talk.add(user("three", id="mine"))
    talk.ask([], stream=stream)
    assert (answer["conversation"], contents(provider.requests[-1])) == (
        {"id": talk.id},
        ["one", "two", "ok", "three"],
    )
    items = talk.items(limit=2)
    assert (len(items), items[3], talk.items("desc", limit=1)) == (5, added, items[::-1])
    assert [api.items.retrieve(item.id, conversation_id=talk.id) for item in items] == items

    session = Session(server, {"id": answer.session})
    assert server.get("/api/search", q="three")["data"][0]["session_id"] == session.id
    session.rewind(server.get(f"/api/runs/{answer['id']}")["checkpoint_id"])
    assert talk.items() == items[:3]
    assert api.delete(talk.id).deleted
    assert error_of(server.post(input="more", conversation=talk.id)) == (404, "conversation_not_found")


def test_a_busy_one_is_locked_and_a_failure_adds_nothing(server, provider):
    talk = Conversation(server, user("one"))
    provider.script(Reply("never whole", chunk=2, cut_after=1, gate=(gate := threading.Event())))
    made = talk.ask("two", background=True)
    path = f"/v1/conversations/{talk.id}/items"
    for reply in (
        server.post(input="three", conversation=talk.id),
        server.http.post(path, json={"items": []}),
    ):
        assert error_of(reply) == (400, "conversation_locked")
    gate.set()
    assert server.get(f"/api/runs/{made['id']}", wait=True)["status"] == "failed"
    assert len(talk.items()) == 1


def test_deleting_an_item_also_voids_the_summary_that_covered_it(server, provider):
    talk = Conversation(server, user("The code is 4711."))
    session = Session(server, {"id": [talk.ask("word " * 500) for _ in range(4)][-1].session})
    provider.script(Reply("They said 4711."))
    session.do("/compact", rotate=True)
    talk.ask("more")
    assert "They said 4711." in provider.requests[-1].text
    talk.delete(talk.items()[0])
    talk.ask("more")
    assert "4711" not in provider.requests[-1].text


def test_a_call_and_its_output_go_together(server, provider):
    talk = Conversation(server, user("one"), call(1), call(2))
    talk.add(output(1))
    talk.add(output(2), user("two"))
    talk.delete(talk.items()[3])
    assert [getattr(item, "call_id", None) for item in talk.items()] == [None, "c2", "c2", None]
    talk.delete(talk.items()[1])
    talk.ask("three")
    assert contents(provider.requests[-1]) == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("body", "param"),
    [({"previous_response_id": "resp_1"}, "previous_response_id"), ({"store": False}, "store")],
)
def test_what_cannot_go_with_a_conversation(body, param, server):
    reply = server.post(input="one", conversation=Conversation(server).id, **body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_bad_items_and_cursors(server):
    path = f"/v1/conversations/{Conversation(server, user('one', id='a')).id}/items"
    for items in ([output(1)], [user("again", id="a")]):
        assert server.http.post(path, json={"items": items}).status_code == 400
    assert server.http.get(path, params={"after": "b"}).json()["error"]["param"] == "after"
    assert error_of(server.http.delete(f"{path}/b")) == (404, "item_not_found")
    assert len(server.get(path)["data"]) == 1


@pytest.mark.slow
def test_any_deletions_leave_a_valid_request(server, provider):
    numbers = count()
    provider.respond = lambda request: Reply("Looking.", [Call("weather", {"city": "Oslo"})])

    @settings(max_examples=25)
    @given(st.lists(st.sampled_from(["ask", "add"]) | st.integers(0, 30), max_size=10))
    def check(steps):
        talk = Conversation(server)
        for step in steps:
            if step == "ask":
                talk.add(*talk.ask("weather?", tools=[WEATHER]).outputs("rain"))
            elif step == "add":
                one, other = next(numbers), next(numbers)
                talk.add(user("both"), call(one), call(other), output(one), output(other))
            elif items := talk.items(limit=3):
                talk.delete(gone := items[step % len(items)])
                assert len(items) - 2 <= len(left := talk.items("desc", limit=3)) and gone not in left
        assert talk.ask("and?", tools=[WEATHER])["status"] == "completed"

    check()


@pytest.mark.parametrize("prompt", ["Weather?", [image(png())]], ids=["text", "image"])
def test_a_client_may_send_its_own_items_again_without_the_models(prompt, server, provider):
    conversation, sent = Conversation(server), [user(prompt)]
    provider.script(*[Reply(calls=[Call("weather", {"city": "Oslo"})])] * 3)
    for result in ("rain", "snow", "hail"):
        sent += conversation.ask(sent, tools=[WEATHER]).outputs(result)
    conversation.ask(sent)
    steps = ["function_call", "function_call_output"] * 3
    assert [item.type for item in conversation.items()] == ["message", *steps, "message"]
    reply = server.post(input=sent, conversation=conversation.id)
    assert (reply.status_code, "No open tool call" in reply.text) == (400, True)


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [([], ["Go."], ["Go."]), (["Go."], ["Go."], ["Go."]), (["Hurry."], [], ["Hurry."])],
)
def test_words_that_are_said_anew_beside_a_result_are_kept(before, after, kept, server, provider):
    conversation = Conversation(server)
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]), Reply("Wet."))
    outputs = conversation.ask("Go.", tools=[WEATHER]).outputs("rain")
    conversation.ask([*map(user, before), *outputs, *map(user, after)])
    conversation.ask("Go.")
    assert contents(provider.requests[-1]) == ["Go.", "", "rain", *kept, "Wet.", "Go."]
