"""An erasure holds on every node."""

import json

import pytest

from tests.erasing.support import erase, new_secret
from tests.support.helpers import contents, eventually
from tests.support.native import Session


@pytest.mark.postgres
def test_another_node_forgets_the_context_that_it_had(nodes, provider):
    (one, other), secret = nodes, new_secret()
    session = Session.create(one)
    session.say(secret)
    erase(other, session.entries()[0])
    eventually(lambda: secret not in json.dumps(session.get("/context")))
    session.say("more")
    assert contents(provider.requests[-1])[-3:] == ["[erased]", "ok", "more"]
