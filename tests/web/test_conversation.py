"""Chatting in the page."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.scripted import Call, Failure, Reply
from tests.support.helpers import contents, eventually, png
from tests.support.native import Session, held_back, is_alive, pid_in, shell
from tests.support.server import TOKEN

pytestmark = pytest.mark.browser


def test_the_printed_link_signs_in_once_and_the_token_after_that(tab, process):
    place = eventually(lambda: re.search(r"Page +\S+/(#code=\S+)", process.log))[1]
    tab.go(process, place)
    expect(tab.box).to_be_visible()
    assert tab.page.url == f"{process.url}/"
    (cookie,) = tab.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")

    tab.sign_out()
    expect(tab.page.get_by_label("Token")).to_be_visible()
    tab.go(process, place)
    expect(tab.page.get_by_text("This link has been used")).to_be_visible()
    tab.page.get_by_label("Token").fill("wrong")
    tab.button("Sign in").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("not this server")
    tab.page.get_by_label("Token").fill(TOKEN)
    tab.button("Sign in").click()
    expect(tab.box).to_be_visible()


def test_the_form_says_when_a_sign_in_did_not_hold(tab, server):
    tab.page.route("**/web/sign-in", lambda route: route.fulfill(body="{}"))  # a proxy that drops the cookie
    tab.go(server, "#code=any")
    expect(tab.page.get_by_text("did not hold")).to_be_visible()
    tab.page.reload()
    tab.page.get_by_label("Token").fill(TOKEN)
    expect(tab.page.get_by_text("did not hold")).to_have_count(0)
    tab.button("Sign in").click()
    expect(tab.page.get_by_text("did not hold")).to_be_visible()


def test_chat_approve_stop_in_a_tool_rewind_past_it_and_undo(tab, server, provider, folder):
    notes = folder / "notes.txt"
    notes.write_text("kept\nold\n")
    edit = Call("edit", {"path": "notes.txt", "old": "old", "new": "new"})
    provider.script(
        Reply(calls=[edit]), Reply("It is **done**.\n\n```python\nreturn 1\n```", reasoning="Hm.")
    )
    tab.open(server)
    tab.page.get_by_label("Workspace").fill(str(folder))
    tab.box.fill("Change the notes")
    tab.button("Send").click()

    card = tab.page.get_by_role("region", name="Approval")
    expect(card.locator(".diff-line")).to_have_text(["kept", "old", "new"])
    assert notes.read_text() == "kept\nold\n"
    tab.button("Allow").click()
    expect(tab.answers.locator("strong")).to_have_text("done")
    expect(tab.answers.locator(".code-keyword")).to_have_text("return")
    tab.thread.get_by_text("Reasoning").click()
    expect(tab.thread.get_by_text("Hm.")).to_be_visible()
    tab.thread.get_by_text("1 file changed").click()
    expect(tab.thread.locator(".changes ins")).to_have_text("new")

    provider.script(shell("echo half > half.txt; echo $$ > ../pid; sleep 300"))
    tab.say("Take your time")
    expect(card).to_contain_text("sleep 300")
    tab.button("Allow").click()
    pid = pid_in(folder.parent / "pid")
    tab.button("Stop").click()
    expect(tab.thread.locator(".ending.stopped")).to_be_visible()
    expect(tab.thread.locator(".call").last).to_contain_text("Interrupted")
    assert not is_alive(pid)

    tab.button("Rewind").first.click()
    expect(tab.dialog.locator(".path")).to_have_text(["half.txt", "notes.txt"])
    expect(tab.dialog.locator("ins")).to_have_text("old")
    tab.confirm("Rewind")
    expect(tab.thread).to_contain_text("Nothing has been said yet")
    assert (list(folder.iterdir()), notes.read_text()) == ([notes], "kept\nold\n")

    tab.button("Undo").click()
    expect(tab.prompts).to_have_text(["Change the notes", "Take your time"])
    expect(tab.button("Undo")).to_have_count(0)
    assert ((folder / "half.txt").read_text(), notes.read_text()) == ("half\n", "kept\nnew\n")


def test_a_server_that_is_killed_in_mid_stream_loses_and_doubles_nothing(tab, process, provider):
    session = Session.create(process)
    provider.script(
        Reply("First answer"), Reply("Half of an answer", chunk=4, stall_after=2), Reply("The rest")
    )
    tab.show(session)
    tab.say("one")
    expect(tab.answers).to_have_text(["First answer"])
    tab.say("two")
    expect(tab.answers).to_have_text(["First answer", "Half of"])

    process.stop()
    expect(tab.page.get_by_text("Reconnecting")).to_be_visible()
    tab.box.fill("three")
    tab.box.press("Enter")
    expect(tab.page.get_by_role("alert")).to_contain_text("cannot be reached")
    process.command[process.command.index("--port") + 1] = process.url.rpartition(":")[2]
    process.start()
    expect(tab.thread.locator(".ending.interrupted")).to_contain_text("The server stopped")
    expect(tab.page.get_by_text("Reconnecting")).to_have_count(0)

    tab.button("Continue").click()
    expect(tab.answers.last).to_have_text("The rest")
    tab.button("Send").click()
    expect(tab.answers).to_have_text(["First answer", "The rest", "ok"])
    expect(tab.prompts).to_have_text(["one", "two", "three"])


def test_a_reload_in_mid_stream_picks_the_text_up_from_its_start(tab, session, provider):
    gate = threading.Event()
    paragraphs = [f"Paragraph *{number}*." for number in range(8)]
    provider.script(Reply("\n\n".join(paragraphs), chunk=16, stall_after=5, gate=gate))
    tab.show(session)
    tab.say("go")
    expect(tab.answers.locator("em")).to_have_text([*"01234"])
    tab.box.fill("a draft")
    tab.page.reload()
    expect(tab.answers.locator("em")).to_have_text([*"01234"])
    gate.set()
    expect(tab.answers.locator("em")).to_have_text([*"01234567"])
    expect(tab.box).to_have_value("a draft")


def test_queue_steer_and_withdraw(tab, session, provider):
    _, gate = held_back(provider, session, shell("true"))
    tab.show(session)
    tab.say("later")
    tab.say("never")
    tab.say("now", "Control+Enter")
    waiting = tab.page.get_by_role("list", name="Waiting messages").get_by_role("listitem")
    expect(waiting).to_have_text(["Steeringnow", "Queuedlater", "Queuednever"])
    tab.button("Withdraw").last.click()
    expect(waiting).to_have_count(2)
    gate.set()
    expect(tab.answers).to_have_count(2)
    expect(tab.prompts).to_have_text(["first", "now", "later"])
    expect(waiting).to_have_count(0)


def test_a_denial_has_a_reason_and_a_failure_can_be_tried_again(tab, server, provider, folder):
    provider.script(shell("touch made"), Failure(500, "out of tea"), Reply("Very well"))
    tab.show(Session.create(server, folder))
    tab.say("go")
    tab.page.get_by_label("Say what to do instead").fill("Ask the cat")
    tab.page.keyboard.press("Enter")
    expect(tab.thread.locator(".ending.failed")).to_contain_text("out of tea")
    expect(tab.thread.locator(".call")).to_contain_text("Denied")
    tab.button("Try again").click()
    expect(tab.answers).to_have_text(["Very well"])
    assert "Ask the cat" in contents(provider.requests[1])[-1]
    assert not (folder / "made").exists()


def test_output_is_fetched_when_it_is_opened_and_an_image_is_sent_and_shown(tab, session, provider):
    provider.script(shell("seq 40000"))
    session.say("count")
    asked = []
    tab.page.on("request", lambda request: "/api/entries/" in request.url and asked.append(request.url))
    tab.show(session)
    expect(tab.answers).to_have_text(["ok"])
    assert asked == []
    tab.thread.get_by_text("seq 40000").click()
    for _ in range(2):
        tab.thread.get_by_role("button", name="Show more").click()
    expect(tab.thread.locator(".output:visible").last).to_contain_text("39999\n40000")

    tab.page.locator("[type=file]").set_input_files(
        {"name": "a.png", "mimeType": "image/png", "buffer": png(7, 5)}
    )
    expect(tab.page.get_by_alt_text("Image 1")).to_be_visible()
    tab.say("look")
    expect(tab.prompts.last.get_by_role("img")).to_have_js_property("naturalWidth", 7)


def test_older_turns_come_on_scroll_and_a_search_hit_opens_at_its_turn(tab, server):
    session = Session.create(server)
    for number in range(25):
        session.say(f"turn {number}" + " teapot" * (number == 2))
    tab.show(session)
    expect(tab.prompts).to_have_count(10)
    expect(tab.prompts.last).to_be_in_viewport()
    tab.thread.evaluate("thread => thread.scrollTop = 0")
    expect(tab.prompts).to_have_count(20)
    expect(tab.thread.get_by_text("turn 15")).to_be_in_viewport()

    tab.page.keyboard.press("Control+k")
    tab.page.keyboard.type("teapot")
    tab.page.locator(".snippet").click()
    expect(tab.thread.get_by_text("turn 2 teapot")).to_be_in_viewport()


def test_a_phone_has_a_drawer_and_nothing_overflows(tab, session, provider):
    provider.script(shell("echo " + "x" * 500), Reply("y" * 500 + "\n\n```\n" + "z" * 500 + "\n```"))
    session.say("w" * 500)
    tab.page.set_viewport_size({"width": 360, "height": 700})
    tab.page.emulate_media(color_scheme="dark")
    tab.show(session)
    expect(tab.answers).to_have_count(1)
    for area in (tab.page.locator("html"), tab.thread):
        assert area.evaluate("area => area.scrollWidth") <= 360
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(22, 25, 28)")
    expect(tab.page.get_by_role("navigation")).to_be_hidden()
    tab.button("Show sessions").click()
    tab.choose("Preferences", "Light theme")
    expect(tab.page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    nameless = tab.page.get_by_role("button", name=re.compile("^$"))
    expect(nameless).to_have_count(0)


def test_other_agents_changes_are_shown_as_diffs_and_no_argument_is_hidden(tab, session, provider, folder):
    changes = [
        {"path": str(folder / "a.txt"), "kind": {"type": "add"}, "diff": "one\n"},
        {"path": "/b.txt", "kind": {"type": "update"}, "diff": "@@ -1 +1 @@\n-two\n+three\n"},
    ]
    edits = {"path": "c.txt", "edits": [{"oldText": "four", "newText": "five"}], "force": True}
    odd = [Call("odd", arguments) for arguments in ({"changes": [None]}, {"path": "d", "edits": [1]}, "[")]
    provider.script(Reply(calls=[Call("apply_patch", {"changes": changes}), Call("change", edits), *odd]))
    session.say("go")
    tab.show(session)
    expect(tab.thread.locator(".gist")).to_have_text(["a.txt, /b.txt", "c.txt", "", "d", ""])
    for line in tab.thread.locator(".call > summary").all():
        line.click()
    expect(tab.thread.locator("ins")).to_have_text(["one", "three", "five"])
    expect(tab.thread.locator("del")).to_have_text(["two", "four"])
    expect(tab.thread).to_contain_text('"force": true')


def test_always_allow_and_the_cards_for_a_question_and_a_plan(tab, server, provider, folder):
    """Only external agents ask questions and show plans, so here a call's approval is dressed as each."""
    dresses = {
        "echo question": {"kind": "question", "text": "Tea or *coffee*?", "choices": ["Tea", "Coffee"]},
        "echo plan": {"kind": "plan", "text": "1. Boil water"},
    }

    def dress(route):
        run = route.fetch().json()
        for approval in run["pending_approvals"]:
            approval |= dresses.get(approval["command"], {})
        route.fulfill(json=run)

    tab.page.route(re.compile(r"/api/runs/\w+$"), dress)
    provider.script(*map(shell, [*dresses, "echo again", "echo again"]))
    tab.show(session := Session.create(server, folder))
    tab.say("go")
    tab.button("Coffee", tab.page.get_by_role("region", name="Question")).click()
    expect(tab.page.get_by_role("region", name="Approval").get_by_role("listitem")).to_have_text("Boil water")
    tab.button("Deny").click()
    tab.button("Always allow echo with any arguments").click()
    expect(tab.answers).to_have_text(["ok"])
    tab.page.unroute_all(behavior="ignoreErrors")
    assert session.outcomes() == ["ok", "denied", "ok", "ok"]
    assert session.results()[0] == ("ok", "Coffee")
