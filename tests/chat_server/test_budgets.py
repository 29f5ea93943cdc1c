"""A budget that sessions share, as a chat's do."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from respool import ApiError, Client
from tests.chat_server.support import refusal
from tests.support.server import TOKEN

CALL_USD = Decimal("0.201")
TWO_CALLS = {"name": "telegram:group:-1", "max_usd": "0.4", "period": "total"}


@pytest.fixture
def provider(provider):
    provider.fixed_usage = {"input_tokens": 100_000, "output_tokens": 100}
    return provider


def say(client, session, user=None):
    return client.create_run(session.id, "hi", user=user, wait=True)


def test_it_holds_across_senders_threads_resets_forks_deletion_and_a_restart(server, operator):
    first = operator.create_session(key="group", budget=TWO_CALLS)
    say(operator, first, "telegram:1")
    fresh = operator.reset_session(first.id)
    operator.delete_session(first.id)
    say(operator, fresh, "telegram:2")
    assert operator.get_session(fresh.id).budget["spent_usd"] == "0.402"

    server.restart()
    with Client(server.url, TOKEN) as client:
        thread = client.create_session(key="group:thread", budget=TWO_CALLS)
        fork = client.fork(fresh.id)
        assert {refusal(say, client, each, "telegram:3") for each in (fresh, thread, fork)} == {
            "insufficient_quota"
        }
        for each in (fresh, thread, fork):
            client.delete_session(each.id)
        client.request("POST", "/api/gc")
        assert refusal(say, client, client.create_session(budget=TWO_CALLS)) == "insufficient_quota"
        other_chat = client.create_session(budget=TWO_CALLS | {"name": "telegram:group:-2"})
        assert say(client, other_chat).status == "completed"


def test_threads_that_speak_at_once_end_within_one_call_of_it(bridge):
    def talk(number):
        session = bridge.create_session(budget=TWO_CALLS)
        with pytest.raises(ApiError, match=r"this conversation's budget of \$0\.4"):
            while True:
                say(bridge, session, f"telegram:{number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(talk, range(6)))
    assert bridge.get_usage().total.cost_usd == 2 * CALL_USD


def test_a_changed_config_reaches_a_known_session_and_keeps_what_was_spent(bridge):
    session = bridge.create_session(key="chat")
    say(bridge, session)

    def budget(**limits):
        return bridge.create_session(key="chat", budget=limits).budget

    assert budget(max_usd="0.1")["state"] == "reached"
    assert budget(max_usd="1")["state"] == "ok"
    assert budget(max_tokens=5)["spent_tokens"] == 100_100
    assert budget(max_tokens=5, tz="europe/berlin")["state"] == "reached"
    assert budget(max_tokens=5, period="month")["resets_at"]
    assert refusal(budget, period="day") == "invalid_value"
    assert bridge.update_session(session.id, budget=None).budget is None
    assert say(bridge, session).status == "completed"


def test_a_key_lifts_neither_what_the_operator_changed_nor_another_keys(bridge, operator, client_of):
    session = bridge.create_session(key="chat", budget=TWO_CALLS)
    (listed,) = operator.request("GET", "/api/budgets")["data"]
    assert (listed["session_key"], listed["key"]) == ("chat", "bridge-telegram")
    client_of("app").create_session(budget=TWO_CALLS | {"max_usd": "9"})
    assert bridge.get_session(session.id).budget["max_usd"] == "0.4"

    operator.request("PATCH", f"/api/budgets/{listed['name']}", json={"max_usd": "0"})
    assert bridge.create_session(key="chat", budget=TWO_CALLS).budget["max_usd"] == "0"
    assert bridge.create_session(key="thread", budget=TWO_CALLS).budget["max_usd"] == "0"
    assert refusal(bridge.update_session, session.id, budget=None) == "operator_only"
    assert refusal(say, bridge, session) == "insufficient_quota"

    operator.request("POST", "/api/budgets", json={"name": "all", "key": "bridge-telegram", "max_usd": "0"})
    assert refusal(say, bridge, bridge.create_session(budget={"max_usd": "9"})) == "insufficient_quota"
