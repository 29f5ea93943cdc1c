"""Approvals as buttons."""

from dataclasses import replace

from tests.scripted import Call, Reply


def asked(bridge, provider, call):
    provider.script(Reply(calls=[call]), Reply("Went on."))
    bridge.say("go")
    return bridge.app.wait_for_buttons(bridge.chat)


def test_of_several_presses_at_once_one_counts(idle, provider, folder):
    app = idle.app
    bob, eve = app.person("Bob"), app.person("Eve")
    bridge = idle.start(allow=[idle.ann.id, bob.id])
    request = asked(bridge, provider, Call("shell", {"command": "echo '\u202e' x >> made"}))
    assert r"echo '\u202e' x" in request.text
    buttons = dict(request.buttons)
    assert "Only a person who is listed" in bridge.press(request, "Allow", eve)
    assert bridge.press(request, "", data="a:y:run_0:0:0") == "This no longer waits for an answer."
    assert bridge.press(request, "", data="nonsense") == "This button does nothing now."

    elsewhere = replace(request, chat=app.direct(bob))
    assert bridge.press(elsewhere, "Deny", bob) == "This no longer waits for an answer."

    presses = [("Allow", bridge.ann), ("Allow", bridge.ann), ("Deny", bob)]
    pressed = [app.press(request, label, sender, data=buttons[label]) for label, sender in presses]
    assert [*map(app.told, pressed)] == ["Allowed.", *["This no longer waits for an answer."] * 2]
    bridge.sees("Went on.")
    assert len((folder / "made").read_text().splitlines()) == 1
    assert bridge.texts()[-1] == "Went on."


def test_an_answer_in_the_page_takes_the_buttons_away_and_lets_the_queue_go_on(
    bridge, provider, server, folder
):
    request = asked(bridge, provider, Call("shell", {"command": "touch made"}))
    allow = request.buttons["Allow"]
    bridge.ask("and then", "waits until the open approval is answered")
    run = bridge.runs()[0]
    server.do(
        f"/api/runs/{run['id']}/approvals", call_id=run["pending_approvals"][0]["call_id"], decision="deny"
    )
    bridge.settle()
    assert not request.buttons
    assert "no longer waits" in bridge.press(request, "Allow", data=allow)
    assert bridge.texts()[-2:] == ["Went on.", "ok"]
    assert not (folder / "made").exists()


def test_a_diff_that_has_changed_is_shown_afresh(bridge, provider, folder):
    (folder / "a.txt").write_text("old\n")
    provider.script(Reply(calls=[Call("read", {"path": "a.txt"})]))
    first = asked(bridge, provider, Call("edit", {"path": "a.txt", "old": "old", "new": "new"}))
    assert "-old\n+new" in first.text
    (folder / "a.txt").write_text("old\nmine\n")
    assert "nothing was done" in bridge.press(first, "Allow")
    second = bridge.sees("mine")
    assert not first.buttons
    assert (folder / "a.txt").read_text() == "old\nmine\n"

    assert bridge.press(second, "Always") == "Always allowed."
    bridge.sees("Went on.")
    assert bridge.session()["granted"]


def test_what_is_too_long_to_show_can_only_be_denied(bridge, provider, folder):
    request = asked(bridge, provider, Call("write", {"path": "a.txt", "content": "a line\n" * 5000}))
    assert "too long to show" in request.text
    assert [*request.buttons] == ["Deny"]
    assert bridge.press(request, "Deny") == "Denied."
    bridge.sees("Went on.")
    assert not (folder / "a.txt").exists()
