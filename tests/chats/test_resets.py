"""A chat whose key moves on to another session."""

import pytest

from respool.bridges.chat.routing import Router
from respool.history.ids import now
from respool.sessions.runs import resets
from tests.chats.telegram_stand_in import TelegramStandIn
from tests.scripted import Reply


@pytest.fixture
def tomorrow(monkeypatch):
    """Once it is called, every session that has been used is due for its reset."""
    return lambda: monkeypatch.setattr(resets, "now", lambda: now() + 24 * 3_600_000)


def test_the_configs_reset_outlasts_a_restart_and_leaves_the_last_turn_to_be_undone(
    serve, bridge_for, provider, tomorrow
):
    bridge = bridge_for(TelegramStandIn(), serve(reset={"idle_minutes": 60})).start()
    for text in ("a heron", "a stork"):
        bridge.ask(text, "ok")
        bridge.settle()
        bridge.start()
    tomorrow()
    bridge.ask("/diff", "The last turn changed no file.")
    assert bridge.press(bridge.ask("/undo", "Undo the last turn?"), "Undo") == "Undone."
    bridge.ask("hello", "ok")
    assert "heron" not in provider.requests[-1].text
    assert len(bridge.sessions()) == 2


def test_a_message_that_a_reset_overtakes_goes_to_the_fresh_session(bridge, monkeypatch):
    opened, really_open = [], Router.open

    async def open_and_reset(router, client, message):
        opened.append(await really_open(router, client, message))
        if len(opened) == 1:
            await client.reset_session(opened[0].id)
        return opened[-1]

    monkeypatch.setattr(Router, "open", open_and_reset)
    bridge.ask("hello", "ok")
    assert bridge.session()["id"] != opened[0].id
    assert len(bridge.runs()) == 1


def test_a_budget_outlasts_a_rotation_and_a_timed_reset(idle, provider, server, tomorrow):
    bridge = idle.start(budget={"max_tokens": 50_000}, reset={"idle_minutes": 60})
    for text in ("one", "two"):
        bridge.ask(f"{text} " * 2000, "ok")
        bridge.settle()
    server.do(f"/api/sessions/{bridge.session()['id']}/compact", rotate=True)
    provider.script(Reply("Costly.", input_tokens=60_000, output_tokens=1))
    bridge.ask("three", "Costly.")
    bridge.settle()
    tomorrow()
    assert "budget" in bridge.ask("four", "That did not go through.").text
    assert len(bridge.sessions()) == 3
    assert bridge.session()["budget"]["spent_tokens"] > 60_001 + 4000


def test_a_budget_that_the_operator_has_set_stays_and_the_chat_goes_on(bridge, server):
    bridge.ask("/usage", "0 calls")
    path = f"/api/sessions/{bridge.session()['id']}"
    server.http.patch(path, json={"budget": {"max_tokens": 10**6}}).raise_for_status()
    (budget,) = server.get("/api/budgets")["data"]
    server.http.patch(f"/api/budgets/{budget['name']}", json={"max_tokens": 70_000}).raise_for_status()
    bridge.start(instructions="Be brief.")
    assert "0 of 70,000 tokens" in bridge.ask("/usage", "").text
    assert server.get(path)["instructions"] == "Be brief."
