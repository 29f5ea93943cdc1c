"""A history that is sent again finds its place in the tree, through every door."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.doors.clients import ChatClient, MessagesClient, ResponsesClient, assert_billed_exactly, texts_in
from tests.scripted import Call, Failure, Reply
from tests.support.helpers import contents, user
from tests.support.native import Session, error_of

TWO_CALLS = Reply("Looking.", [Call("weather", {"city": "Oslo"}), Call("weather", {"city": "Rome"})], chunk=5)


def talk(client, *words):
    return {client.say(each).session for each in words}


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_a_conversation_with_tools_is_one_session_and_each_message_is_stored_once(
    client, server, provider, stream
):
    client.has_tools, client.system = True, "Be brief."
    first = client.say("one", stream=stream)
    provider.script(TWO_CALLS)
    asked = client.say("two", stream=stream)
    assert (asked.text, [call[1:] for call in asked.calls]) == (
        "Looking.",
        [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})],
    )
    later = [client.answer(asked, "rain", "sun", stream=stream), client.say("three", stream=stream)]

    assert {each.session for each in (asked, *later)} == {first.session}
    said = ["one", "answer 1", "two", "Looking.", "answer 2", "three", "answer 3"]
    assert (texts_in(server, first.session)[-7:], len(server.entries(first.session, "tool_result"))) == (
        said,
        2,
    )
    heard = provider.requests[-1].text
    assert all(heard.count(words) == 1 for words in ("Be brief.", "one", "answer 1", "rain", "sun", "three"))
    assert server.get("/api/search", q="rain")["data"][0]["session_id"] == first.session
    assert_billed_exactly(server, provider, first.session)


def test_an_edited_or_regenerated_turn_is_a_branch_that_shares_the_rest(client, server):
    [session] = talk(client, "one", "two", "three")
    regenerated, edited = client.copy(-1), client.copy(2)
    again, other = regenerated.send().session, edited.say("other").session
    assert len({session, again, other}) == 3
    assert texts_in(server, other) == ["one", "answer 1", "other", "answer 5"]
    assert server.entries(again)[:4] == server.entries(session)[:4]
    assert [each.say("more").session for each in (client, regenerated, edited)] == [session, again, other]


def test_the_same_opening_or_the_same_examples_are_not_the_same_client(client, server):
    client.history = [user("2 + 2?"), {"role": "assistant", "content": "4"}]
    twin = client.copy()
    assert len(talk(client, "hi", "more") | talk(twin, "hi", "more")) == 2
    assert server.stored()["entries"] == 12


def test_a_history_is_matched_only_within_its_key_and_its_end_user(client, server, with_key):
    client.for_end_user("ann")
    [session] = talk(client, "one")
    of_another_user, of_another_key = client.copy(), client.copy()
    of_another_user.for_end_user("bob")
    of_another_key.server = with_key(server, "other")
    others = talk(of_another_user, "two") | talk(of_another_key, "two")
    assert [server.get(f"/api/sessions/{each}")["parent_id"] for each in others] == [None, None]
    assert talk(client, "two") == {session}


def test_clients_whose_conversations_are_the_same_so_far_each_keep_a_session(server, provider):
    provider.respond = lambda request: Reply("ok")
    clients = [ChatClient(server) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for words in ("one", "two", "three"):
            list(pool.map(lambda client, words=words: client.say(words), clients))
    assert (server.stored()["sessions"], server.stored()["entries"]) == (6, 36)
    first, second = ChatClient(server, "You sell."), ChatClient(server, "You buy.")
    sessions = [each.say("hi").session for each in (first, second)]
    assert [each.say("more").session for each in (first, second)] == sessions


def test_what_clients_change_as_they_resend_keeps_the_match_and_reaches_the_model(server, provider):
    client = ChatClient(server, "It is 9:00.")
    client.has_tools = True
    provider.script(Reply(" Looking.\n", [Call("weather", '{"n": 1.0, "city": "Oslo"}')], reasoning="Hm."))
    asked = client.say("hello there")
    session = client.answer(asked, "rain").session

    client.system = "It is 9:01."
    question, step, result, _ = client.history
    marked = {"type": "text", "text": "there", "cache_control": {"type": "ephemeral"}}
    question["content"] = [{"type": "text", "text": "hello"}, marked]
    step["content"] = "Looking."
    step["tool_calls"][0] |= {
        "id": "renamed",
        "function": {"name": "weather", "arguments": '{"city":"Oslo","n":1}'},
    }
    result["tool_call_id"] = "renamed"
    assert (client.say("more").session, server.stored()["entries"]) == (session, 6)
    assert provider.requests[-1].messages == client.body()["messages"][:-1]


@pytest.mark.parametrize("wire", ["responses"])
def test_another_wire_also_gets_what_was_sent_this_time(server, provider):
    client = ChatClient(server)
    provider.script(Reply(calls=[Call("weather", '{"city": "Oslo"}')]))
    asked = client.say("a b")
    client.history[0]["content"] = "a  b"
    client.history[1]["tool_calls"][0]["function"]["arguments"] = '{"city":"Oslo"}'
    assert client.answer(asked, "rain").session == asked.session
    question, call, _ = provider.requests[-1].messages
    assert (question["content"], call["arguments"]) == ("a  b", '{"city":"Oslo"}')


def test_a_conversation_may_change_its_door(server):
    chat, messages, responses = ChatClient(server, "Hi."), MessagesClient(server), ResponsesClient(server)
    [session] = talk(chat, "one")
    messages.history = responses.history = chat.history
    assert talk(responses, "two") | talk(messages, "three") == {session}


def test_store_false_leaves_only_the_bill(client, server, provider):
    client.history = [user("one"), {"role": "assistant", "content": "1"}, user("two")]
    reply = client.post(store=False)
    assert (reply.status_code, "x-session-id" in reply.headers, server.stored()) == (
        200,
        False,
        {"ledger": 1},
    )
    assert contents(provider.requests[-1]) == ["one", "1", "two"]


def test_a_failed_turn_is_retried_in_its_session_and_a_deleted_session_is_not_found_again(
    client, server, provider
):
    [session] = talk(client, "one")
    client.history.append(user("two"))
    provider.script(Failure(500))
    client.post()
    assert (client.send().session, texts_in(server, session)) == (
        session,
        ["one", "answer 1", "two", "answer 2"],
    )
    server.http.delete(f"/api/sessions/{session}").raise_for_status()
    [fresh] = talk(client, "three", "four")
    assert (fresh != session, len(texts_in(server, fresh))) == (True, 8)


def test_the_match_outlasts_a_restart_and_a_rewind_makes_a_branch(client, server):
    [session] = talk(client, "one", "two")
    server.restart()
    assert talk(client, "three") == {session}
    held = Session(server, {"id": session})
    held.rewind(held.checkpoints()[1]["id"], scope="conversation")
    assert talk(client.copy(2), "other") == {session}
    assert (len(talk(client, "four", "five") - {session}), server.stored()["entries"]) == (1, 12)


def test_a_chain_goes_on_with_the_system_message_that_was_sent_last(server, provider):
    client = ResponsesClient(server, "It is 9:00.")
    client.say("one")
    client.system = "It is 9:01."
    last = client.say("two").body
    listed = server.get(f"/v1/responses/{last['id']}/input_items", order="asc")["data"]
    assert [each["content"][0]["text"] for each in listed] == ["It is 9:01.", "one", "answer 1", "two"]
    server.ask("four", server.ask("three", last))
    assert [each.system for each in provider.requests] == ["It is 9:00.", *["It is 9:01."] * 3]


class TestNamedSessions:
    @pytest.fixture
    def client(self, client):
        client.headers = {"X-Session-Id": "ticket 7"}
        return client

    @pytest.mark.parametrize("kept", [slice(-3, None), slice(-2, None), slice(-1, None)])
    def test_a_client_that_trims_stays_in_it_and_the_model_gets_only_what_is_sent(
        self, client, server, provider, kept
    ):
        whole, sessions = [], set()
        for turn in range(5):
            whole.append(f"turn {turn}")
            client.history = [*client.history, user(whole[-1])][kept]
            sent = [json.dumps(each["content"]) for each in client.history]
            said = client.send()
            heard = contents(provider.requests[-1])[-len(sent) :]
            assert all(words in each for words, each in zip(heard, sent, strict=True))
            assert whole[0] not in provider.requests[-1].text or turn < 2
            whole.append(said.text)
            sessions.add(said.session)
        [session] = sessions
        assert (texts_in(server, session), server.stored()["entries"]) == (whole, 10)
        assert server.get(f"/api/sessions/{session}")["key"] == "ticket 7"
        assert len(server.get(f"/api/sessions/{session}/context")["messages"]) == 10

    def test_a_client_that_drops_old_output_and_keeps_its_first_message(self, client, server, provider):
        [session] = talk(client, "the task", "two", "three")
        del client.history[1:4]
        provider.script(TWO_CALLS)
        asked = client.say("four")
        assert {asked.session, client.answer(asked, "rain", "sun").session} == {session}
        assert (server.stored()["entries"], "two" in provider.requests[-1].text) == (11, False)

    def test_an_edit_and_a_side_task_are_branches_inside_it(self, client, server):
        [session] = talk(client, "one", "two")
        title, edited = client.copy(0), client.copy(2)
        title.system = None if isinstance(client, ResponsesClient) else "Find a title."
        assert talk(title, "one") | talk(edited, "other") == {session}
        assert texts_in(server, session) == ["one", "answer 1", "other", "answer 4"]
        assert (talk(client, "three"), len(texts_in(server, session))) == ({session}, 6)
        assert server.stored()["entries"] == 10

    def test_a_request_that_finds_it_busy_gets_a_fork_and_keeps_it(self, client, server, provider):
        gate = threading.Event()
        provider.script(Reply("A title", gate=gate))
        with ThreadPoolExecutor() as pool:
            title = pool.submit(client.copy().say, "Find a title.")
            provider.wait_for_requests(1)
            [session] = talk(client, "one")
            gate.set()
        assert (talk(client, "two", "three"), title.result().session != session) == ({session}, True)

    def test_the_name_may_be_an_id_but_not_of_a_session_with_files(self, client, server, folder):
        made = Session.create(server)
        client.headers = {"X-Session-Id": made.id}
        assert talk(client, "one", "two") == {made.id}
        client.headers = {"X-Session-Id": Session.create(server, folder).id}
        client.history.append(user("three"))
        assert error_of(client.post()) == (400, "invalid_session")

    def test_another_keys_id_is_only_a_name(self, client, server, with_key):
        [session] = talk(client, "one")
        client.server, client.headers = with_key(server, "other"), {"X-Session-Id": session}
        assert (talk(client, "two") != {session}, len(texts_in(server, session))) == (True, 2)
