"""What real agents and SDKs do that the protocols do not lead one to expect."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doors.clients import ChatClient, MessagesClient, texts_in
from tests.doors.test_matching import talk
from tests.doors.test_passing_on import events_in
from tests.scripted import Call, Raw, Reply
from tests.support.compacting import refusals
from tests.support.helpers import user


def rewrite_call(client, **changes):
    client.history[-1]["tool_calls"][0]["function"] |= changes


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
@pytest.mark.parametrize("changes", [{"arguments": '{"command":"ls"}'}, {"name": "invalid"}])
def test_a_call_that_the_client_rewrote_is_known_by_its_id(server, provider, changes):
    client, other = ChatClient(server), ChatClient(server)
    provider.script(*(Reply(calls=[Call("bash", {"command": f"cd {each} && ls"})]) for each in "ab"))
    asked, _ = client.say("List it."), other.say("List it.")
    rewrite_call(client, **changes)
    assert {client.answer(asked, "a.txt").session, *talk(client, "more")} == {asked.session}
    assert server.stored()["entries"] == 8
    [words] = changes.values()
    assert words.replace('"', "") in provider.requests[-1].raw.decode().replace("\\", "").replace('"', "")


def test_a_call_with_another_id_and_other_arguments_is_not_the_same(server, provider):
    client = ChatClient(server)
    provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]))
    asked = client.say("Weather?")
    rewrite_call(client, arguments='{"city": "Rome"}')
    client.history[-1]["tool_calls"][0]["id"] = "other"
    client.history.append({"role": "tool", "tool_call_id": "other", "content": "sun"})
    assert client.send().session != asked.session


def test_calls_that_share_an_id_are_told_apart_by_what_they_say(server, provider):
    clients = [ChatClient(server), ChatClient(server)]
    provider.script(*(Reply(calls=[Call("weather", {"city": city}, "0")]) for city in ("Oslo", "Rome")))
    asked = [client.say("Weather?") for client in clients]
    for client, said in zip(clients, asked, strict=True):
        assert client.answer(said, "rain").session == said.session
    assert [talk(client, "more") for client in clients] == [{said.session} for said in asked]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_request_for_a_title_leaves_the_name_to_the_agent(server, provider, is_first):
    agent, titler = ChatClient(server, name="job"), ChatClient(server, "Find a title.", name="job")
    agent.has_tools, gate = True, threading.Event()
    sessions = set() if is_first else talk(agent, "one")
    provider.script(Reply("A title", gate=gate))
    with ThreadPoolExecutor() as pool:
        title = pool.submit(titler.say, "Name this.")
        provider.wait_for_requests(len(sessions) + 1)
        sessions |= talk(agent, "one")
        gate.set()
    [session] = sessions | talk(agent, "two")
    found = server.get(f"/api/sessions/{session}")
    assert (found["key"], found["title"]) == ("job", "one")
    assert texts_in(server, title.result().session)[-2:] == ["Name this.", "A title"]


class TestClaudeCode:
    @pytest.fixture
    def client(self, server):
        client = MessagesClient(server)
        client.has_tools, client.headers = True, {"X-Claude-Code-Session-Id": "abc"}
        return client

    def test_a_side_task_stays_in_its_session_and_a_sub_agent_has_its_own(self, client, server):
        [session] = talk(client, "<system-reminder>It is Monday.</system-reminder>\none")
        assert talk(client.copy(), "Suggest a prompt.") | talk(client, "two") == {session}
        child = client.copy(0)
        child.headers = client.headers | {"X-Claude-Code-Agent-Id": "7"}
        child.say("a task")
        found = {each["key"]: each["title"] for each in server.get("/api/sessions")["data"]}
        assert found == {"claude-code/abc": "one", "claude-code/abc/7": "a task"}

    def test_its_end_user_is_the_device_however_it_was_started(self, client, server):
        def say_as(device, entrypoint):
            client.for_end_user(json.dumps({"device_id": device, "cc_entrypoint": entrypoint}))
            return client.say("more").session

        client.headers = {}
        assert say_as("a", "cli") == say_as("a", "sdk-cli") != say_as("b", "cli")


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_a_thread_of_anthropics_sdk_is_sent_whole_and_is_one_session(server, provider):
    thread = MessagesClient(server).sdk.beta.messages.thread(model="scripted", max_tokens=100)
    for words in ("one", "two", "three"):
        thread.append(user(words))
        thread.send()
    [session] = server.get("/api/sessions")["data"]
    assert texts_in(server, session["id"]) == ["one", "answer 1", "two", "answer 2", "three", "answer 3"]
    assert [(len(each.messages), "thread" in each.body) for each in provider.requests] == [
        (length, False) for length in (1, 3, 5)
    ]


def test_reasoning_that_a_provider_refuses_to_take_back_is_left_out(server, provider):
    client = ChatClient(server)
    [session] = talk(client, "one")
    client.history[-1]["reasoning_content"] = "Hm."
    assert (talk(client, "two", "three"), len(refusals(provider))) == ({session}, 1)


@pytest.mark.parametrize("wire", ["anthropic"])
def test_a_signature_is_streamed_once(server, provider):
    provider.script(Reply("One.", reasoning="Hm."))
    client = MessagesClient(server)
    client.history.append(user("hi"))
    reply = client.post(stream=True)
    [signature] = provider.issued
    assert reply.text.count(signature) == 1


def test_so_is_each_piece_of_a_field_that_we_join(server, provider):
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "text": text}]} for text in "ab"]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {"content": "c"}, "finish_reason": "stop"}]
    frames = [{"choices": [choice]} for choice in choices]
    provider.script(Raw(frames))
    client = ChatClient(server)
    client.history.append(user("hi"))
    assert events_in(client.post(stream=True)) == frames
