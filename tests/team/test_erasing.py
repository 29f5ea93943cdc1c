"""An erasure holds on every node."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.erasing.support import erase, new_secret, places_holding
from tests.scripted import Reply
from tests.support.helpers import contents, eventually
from tests.support.native import Session, error_of


@pytest.mark.postgres
def test_another_node_forgets_the_context_that_it_had(nodes, provider):
    (one, other), secret = nodes, new_secret()
    session = Session.create(one)
    session.say(secret)
    erase(other, session.entries()[0])
    eventually(lambda: secret not in json.dumps(session.get("/context")))
    session.say("more")
    assert contents(provider.requests[-1])[-3:] == ["[erased]", "ok", "more"]


@pytest.mark.postgres
def test_a_summary_that_another_node_began_before_the_erasure_is_not_stored(nodes, provider):
    (one, other), secret, gate = nodes, new_secret(), threading.Event()
    session = Session.create(one)
    for words in (secret, *["word " * 500] * 4):
        session.say(words)
    provider.script(Reply(f"They said {secret}.", gate=gate))
    with ThreadPoolExecutor() as pool:
        compacting = pool.submit(session.post, "/compact")
        provider.wait_for_requests(6)
        erase(other, session.entries()[0], text=secret)
        gate.set()
    assert places_holding(one, secret) == set()
    assert error_of(compacting.result()) == (409, "session_busy")
    assert session.do("/compact")["entry_id"]
