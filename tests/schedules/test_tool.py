"""An agent proposes a schedule, and only a person can allow it."""

import pytest

from tests.schedules.support import seconds
from tests.scripted import Call, Reply
from tests.support.helpers import eventually
from tests.support.native import Session

CHAT = {"bridge": "telegram", "kind": "group", "chat": "-7", "thread": "3"}
WEEKDAYS = {"input": "Say good morning.", "cron": "30 9 * * MON-FRI", "tz": "Europe/Lisbon"}


def call(action, **arguments):
    return Reply(calls=[Call("schedule", {"action": action, **arguments})])


def offered(request):
    return [tool["function"]["name"] for tool in request.body["tools"]]


def schedules(server):
    return server.get("/api/schedules")["data"]


@pytest.fixture
def server(serve, clock):
    return serve(tools={"rules": [{"tool": "*", "action": "allow"}]})


@pytest.fixture
def chat(server, with_key):
    return Session.create(with_key(server, "bridge-telegram"), approval="auto")


def test_a_proposal_in_a_chat_needs_a_person_each_time_and_answers_there(clock, server, chat, provider):
    provider.script(call("create", **WEEKDAYS), call("create", input="Again.", in_minutes=20), Reply("Done."))
    run = chat.say("Greet me.", user="telegram:5", deliver=CHAT | {"reply_to": "11"})
    (asked,) = run["pending_approvals"]
    assert (asked["needs_person"], asked["always_allows"], schedules(server)) == (True, [], [])
    assert asked["text"].splitlines() == [
        "Schedule this? At 09:30 on Monday through Friday (Europe/Lisbon).",
        "Next: Wed 2031-01-01 09:30; Thu 2031-01-02 09:30; Fri 2031-01-03 09:30.",
        "Answers go to this chat.",
        "The agent will be told: Say good morning.",
    ]
    run = run.answer(always=True)
    assert "20 min after you allow it" in run["pending_approvals"][0]["text"]
    assert run.answer("deny")["status"] == "completed"
    (made,) = schedules(server)
    assert (made["key"], made["session_id"], made["deliver"]) == ("bridge-telegram", chat.id, CHAT)

    clock.set(made["next_at"])
    server.http.patch(f"/api/schedules/{made['id']}", json={})
    eventually(lambda: (schedules(server)[0]["last_firing"] or {}).get("outcome") == "completed")
    delivery = server.get("/api/deliveries", bridge="telegram")["data"][-1]
    assert (delivery["to"], delivery["run_id"]) == (
        CHAT | {"reply_to": None},
        schedules(server)[0]["last_firing"]["run_id"],
    )
    assert server.usage(user="telegram:5")["calls"] == 4
    assert len({str(request.body["tools"]) for request in provider.requests}) == 1


def test_it_lists_and_cancels_only_its_own_sessions(server, chat, provider):
    elsewhere = chat.server.do("/api/schedules", **WEEKDAYS)["id"]
    provider.script(call("create", input="Tea.", in_minutes=20, cron=""))
    chat.say("Remind me.").answer()
    own = schedules(server)[0]
    assert own["next_at"] == seconds("2031-01-01T00:20Z")
    provider.script(call("list"), call("cancel", id=elsewhere), call("cancel", id=own["id"]))
    run = chat.say("Never mind.")
    assert "Tea." in run["pending_approvals"][0]["text"]
    run.answer()
    (_, listing), refusal, done = chat.results()[1:]
    assert (own["id"] in listing, elsewhere in listing, refusal[0], done[0]) == (True, False, "error", "ok")
    assert [each["id"] for each in schedules(server)] == [elsewhere]


def test_nobody_is_asked_about_what_cannot_be_done_or_while_planning(server, chat, provider):
    wrong = [call("create", input="Go.", cron="often"), call("create", input="Go.")]
    provider.script(*wrong, call("create", **WEEKDAYS), call("list"))
    assert chat.say("Plan it.", planning=True)["status"] == "completed"
    assert (chat.outcomes(), schedules(server)) == (["error", "error", "denied", "ok"], [])


def test_other_sessions_have_it_only_by_the_config_and_yes_allows_none(
    server, with_key, provider, cli, folder
):
    Session.create(server).say("Hello.")
    server.settings["tools"] = {"schedule": "always"}
    server.restart()
    Session.create(with_key(server, "plain")).say("Hello.")
    provider.script(
        Reply(calls=[Call("delegate", {"task": "Help."})]), Reply("Helped."), call("create", **WEEKDAYS)
    )
    assert "only a person can allow" in cli("run", "Greet me.", "--yes", "-w", folder).err
    assert ["schedule" in offered(each) for each in provider.requests[:4]] == [False, False, True, False]
    assert schedules(server) == []
