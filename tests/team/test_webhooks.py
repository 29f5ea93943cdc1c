"""Webhooks on several nodes."""

import json

import pytest

from tests.support.helpers import eventually
from tests.support.receiver import VARIABLES, Receiver

pytestmark = pytest.mark.postgres


def test_one_node_sends_each_event_and_another_takes_over(node, cluster):
    store = cluster.new_store()
    with Receiver() as receiver:
        variables = VARIABLES | {"RESPOOL_WEBHOOKS": json.dumps({"app": receiver.settings()})}
        with node("a", store, **variables) as a, node("b", store, **variables) as b:
            receiver.gate.clear()  # so that each node looks for work while the other is sending
            made = [each.ask("hi")["id"] for each in (a, b) * 20]
            receiver.events(32)
            receiver.gate.set()
            eventually(lambda: not a.rows("SELECT 1 FROM outbox"))
            assert sorted(event.data.id for event in receiver.events(40)) == sorted(made)

            receiver.statuses = [500]
            last = a.ask("hi")["id"]
            eventually(lambda: a.rows("SELECT 1 FROM outbox WHERE failures = 1"))
            a.stop()
            assert [event.data.id for event in receiver.events(42)[40:]] == [last, last]
