"""A long history is read only from where the last request's settled, and that never changes the outcome."""

import gc
import json

import pytest

from respool.server.http import known, sent
from tests.doors.clients import ChatClient, MessagesClient, ResponsesClient
from tests.support.helpers import user


def with_long_history(client):
    for number in range(8):
        client.history += [user(f"question {number}"), {"role": "assistant", "content": f"reply {number}"}]
    client.session = client.say("first").session
    return client


def texts_sent(provider):
    return [message["content"] for message in provider.requests[-1].body["messages"]]


def histories_held(text):
    return [each for each in gc.get_objects() if type(each) is known.Known and text.encode() in each.json]


@pytest.fixture
def read_from(monkeypatch):
    """The first item that each request had to read."""
    starts, read = [], sent.SentHistory.read
    monkeypatch.setattr(
        sent.SentHistory, "read", lambda self, *given: starts.append(self.start) or read(self, *given)
    )
    return starts


def test_only_the_end_is_read_again_until_the_start_changes(client, provider, read_from):
    with_long_history(client)
    sessions = {client.say(text).session for text in ("second", "third")}
    assert sessions == {client.session}
    assert texts_sent(provider)[14:] == [
        "question 7",
        "reply 7",
        "first",
        *texts_sent(provider)[17:20],
        "third",
    ]

    client.history[10] = user("changed")
    client.say("fourth")
    assert texts_sent(provider)[9:12] == ["reply 4", "changed", "reply 5"]
    assert read_from == [0, 13, 15, 0]


def test_a_history_in_another_spelling_is_known_too(server, read_from):
    client = with_long_history(ChatClient(server))
    client.history.append(user("second"))
    spaced = json.dumps(client.body(), indent=2)
    reply = server.http.post(client.path, content=spaced, headers={"Content-Type": "application/json"})
    assert (reply.headers["x-session-id"], read_from) == (client.session, [0, 13])


def test_a_known_history_in_another_field_is_not_the_history(server, provider):
    client = with_long_history(ChatClient(server))
    body = {"metadata": {"messages": client.history}, "model": "scripted", "messages": [user("alone")]}
    server.http.post(client.path, json=body)
    assert provider.requests[-1].body["messages"] == [user("alone")]
    assert provider.requests[-1].body["metadata"] == body["metadata"]


def test_a_repeated_key_is_recognised_once_its_history_is_known(server, provider):
    client = with_long_history(ChatClient(server, "a prompt"))
    client.history[1] = user("changed")
    client.history.append(user("second"))
    first, again = (client.post({"Idempotency-Key": "once"}).json() for _ in range(2))
    assert first["choices"] == again["choices"]
    assert len(provider.requests) == 2


def test_an_error_names_its_place_in_the_whole_history(client):
    field = "input" if isinstance(client, ResponsesClient) else "messages"
    with_long_history(client).history.append({"role": "nobody", "content": "second"})
    assert client.post().json()["error"]["param"] == f"{field}[18].role"


def test_a_value_that_only_compares_equal_is_read_afresh(server, provider):
    client = MessagesClient(server)
    with_long_history(client)
    call = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"hourly": 1}}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "rain"}
    client.history[9:11] = [{"role": "assistant", "content": [call]}, user([result])]
    client.say("second")
    call["input"]["hourly"] = True
    client.say("third")
    [passed] = provider.requests[-1].body["messages"][9]["tool_calls"]
    assert passed["function"]["arguments"] == '{"hourly":true}'


def test_an_id_may_not_repeat_one_that_was_read_before(server):
    client = ResponsesClient(server)
    client.history = [user("hello") | {"id": "msg_1"}]
    with_long_history(client).history.append(user("second") | {"id": "msg_1"})
    assert client.post().json()["error"]["param"] == "input[19].id"


def test_a_reference_is_looked_up_every_time(server, read_from):
    first = server.sdk.responses.create(model="scripted", input="hello")
    client = ResponsesClient(server)
    client.history = [user("hello again"), {"type": "item_reference", "id": first.output[0].id}]
    with_long_history(client).say("second")
    assert read_from == [0, 0]


def test_a_file_that_was_deleted_since_is_refused(server):
    file = server.sdk.files.create(file=("notes.txt", b"some notes"), purpose="user_data")
    client = with_long_history(ChatClient(server))
    client.say([{"type": "file", "file": {"file_id": file.id}}])
    for number in range(3):
        client.say(f"more {number}")
    server.sdk.files.delete(file.id)
    client.history.append(user("last"))
    assert client.post().json()["error"]["param"] == "messages[18].content[0].file.file_id"


def test_callers_share_nothing(server, with_key, read_from):
    client = with_long_history(ChatClient(server))
    client.history.append(user("second"))
    other = with_key(server, "other")
    reply = other.http.post(client.path, json=client.body())
    assert reply.headers["x-session-id"] != client.session
    assert read_from == [0, 0]


def test_an_end_user_does_not_go_on_from_the_digest_of_another(server):
    client = with_long_history(ChatClient(server, user="ada"))
    assert client.say("second").session == client.session
    client.for_end_user("bob")
    assert client.say("third").session != client.session


def test_memory_holds_nothing_that_is_unstored_or_erased(server):
    unstored, stored = ChatClient(server, "not to be stored", store=False), ChatClient(server, "to be erased")
    with_long_history(unstored), with_long_history(stored)
    assert histories_held("to be erased")
    assert not histories_held("not to be stored")

    entries = server.http.get(f"/api/sessions/{stored.session}/entries").json()["data"]
    server.http.post(f"/api/entries/{entries[0]['id']}/erase", json={}).raise_for_status()
    assert not histories_held("to be erased")


def test_the_oldest_history_makes_room(server, read_from, monkeypatch):
    monkeypatch.setattr(known, "MAX_BYTES", 25_000)
    first, second = (with_long_history(ChatClient(server, name)) for name in ("first", "second"))
    second.say("more")
    first.say("more")
    assert read_from == [0, 0, 14, 0]
