"""A schedule that is agreed in a chat, and answers there."""

from tests.schedules.support import Clock
from tests.scripted import Call, Reply


def test_a_reminder_is_allowed_by_a_button_and_arrives(bridge, provider, server, monkeypatch):
    clock = Clock(monkeypatch)
    proposal = Call("schedule", {"action": "create", "input": "Mention tea.", "cron": "0 16 * * *"})
    provider.script(Reply(calls=[proposal]), Reply("Agreed."), Reply("Time for tea."))
    bridge.say("Remind me of tea each day.")
    request = bridge.app.wait_for_buttons(bridge.chat)
    assert ("At 16:00 every day" in request.text, [*request.buttons]) == (True, ["Allow", "Deny"])
    bridge.press(request, "Allow")
    bridge.sees("Agreed.")
    bridge.settle()

    (schedule,) = server.get("/api/schedules")["data"]
    clock.set(schedule["next_at"])
    server.http.patch(f"/api/schedules/{schedule['id']}", json={})  # which wakes the timer
    bridge.sees("Time for tea.")
    bridge.wait_for_runs("completed", "completed")
