"""Random conversations, edits and retries, from several keys and end users at once.

All of them open with the same words and get the same answers. Later messages have a tag of their own, and a summary
repeats the tags that it covers, so a request shows whose words it holds.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import anthropic
import openai
import pytest

from tests.doors.clients import CLIENTS, MessagesClient, ResponsesClient, assert_billed_exactly
from tests.scripted import Call, Failure, Reply
from tests.scripted.request import texts
from tests.support.compacting import is_summary, refusals
from tests.support.helpers import user

SEEDS = range(int(os.environ.get("RESPOOL_TEST_SEEDS", "2")))
WINDOW, MOVES = 3000, 25
TAG = re.compile(r"#\d+#")
MASKED = "[This old output was removed"


def respond(request):
    if is_summary(request):
        return Reply(" ".join(dict.fromkeys(TAG.findall(request.text))) or "Nothing yet.")
    if "fail" in request.system:
        return Failure(503)
    if "call" in request.system:
        return Reply(calls=[Call("weather", {"city": "Oslo"}), Call("weather", {"city": "Rome"})], chunk=9)
    return Reply("Yes.")


def words_in(messages):
    """What users, tools and the model said, in any protocol. Calls are left out."""
    said = [text for each in messages if each.get("role") != "system" for text in texts(each)]
    return [text for text in said if text and text != "weather" and not text.startswith("{")]


class Person:
    """One key's end user, with some conversations."""

    def __init__(self, server, provider, name, seed, numbers):
        self.provider, self.random, self.numbers, self.sessions = provider, Random(seed), numbers, set()
        self.clients = [self._new(server, name, door) for door in CLIENTS]

    def _new(self, server, name, door):
        client = CLIENTS[door](server)
        client.for_end_user(name)
        client.has_tools = True
        if isinstance(client, MessagesClient):
            client.fields["max_tokens"] = 300
        if self.random.random() < 0.3:
            client.headers = {"X-Session-Id": f"{name} {door}"}
        return client

    def talk(self):
        client = self.random.choice(self.clients)
        for _ in range(MOVES):
            client = self.random.choice(self.clients) if self.random.random() < 0.15 else client
            turns = [n for n, each in enumerate(client.history) if isinstance(each.get("content"), str)]
            turns = [n for n in turns if client.history[n].get("role") == "user"]
            move = self.random.choice(["say"] * 5 + ["call", "call", "fail", "edit", "again"])
            if move in ("edit", "again") and turns:
                client = client.copy(self.random.choice(turns[-3:]) + (move == "again"))
                self.clients.append(client)
            if move != "again" or not turns:
                client.history.append(user(self._words(client)))
            self._turn(client, move)

    def _words(self, client):
        return "Hello." if len(client.history) < 3 else f"#{next(self.numbers)}# " + "word " * 250

    def _turn(self, client, move):
        if move == "fail" and not isinstance(client, ResponsesClient):
            with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
                self._checked(client, "fail", client.send)
        said = self._checked(client, move == "call" and "call", client.send)
        if said.calls:
            self._checked(client, "", lambda **how: client.answer(said, "Rain. " * 100, "Sun.", **how))

    def _checked(self, client, wish, send):
        client.system = f"Request {next(self.numbers)}. {wish or ''}"
        said = send(stream=self.random.random() < 0.5)
        self.sessions.add(said.session)
        whole = words_in(client.history)
        stored = [each for each in client.server.entries(said.session) if each.get("role") != "system"]
        shown = [each["text"] for each in stored if each["kind"] in ("user", "assistant") and each["text"]]
        assert shown == [words for words in whole if not words.startswith(("Rain.", "Sun."))]
        heard = next(each for each in reversed(self.provider.requests) if each.system == client.system)
        assert_is_it_or_its_compaction(words_in(heard.messages), whole[:-1] if said.text else whole)
        return said


def assert_is_it_or_its_compaction(heard, sent):
    assert set(TAG.findall(" ".join(heard))) == set(TAG.findall(" ".join(sent)))
    if heard[0].startswith("[Earlier turns were compacted"):
        heard = heard[1:]
        sent = sent[len(sent) - len(heard) :]
    for got, given in zip(heard, sent, strict=True):
        assert got == given or (got.startswith(MASKED) and given.startswith("Rain."))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_turn_lands_in_anothers_session_and_the_model_gets_what_was_sent(seed, serve, provider, with_key):
    provider.window, provider.respond = WINDOW, respond
    server = serve(wire=["chat", "anthropic", "responses"][seed % 3], context_window=WINDOW)
    keys, numbers = [with_key(server, name) for name in ("one", "two")], count()
    people = [
        Person(key, provider, name, f"{seed} {index} {name}", numbers)
        for index, key in enumerate(keys)
        for name in ("ann", "bob")
    ]
    with ThreadPoolExecutor(len(people)) as pool:
        list(pool.map(Person.talk, people))

    everyones = [session for person in people for session in person.sessions]
    assert (len(set(everyones)), refusals(provider)) == (len(everyones), [])
    assert any(map(is_summary, provider.requests))
    assert_billed_exactly(server, provider)
