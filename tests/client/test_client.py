"""Each test runs with `Client` and with `AsyncClient`."""

import threading
from datetime import date
from decimal import Decimal

import pytest

from respool import ApiError
from tests.client.relay import Relay
from tests.scripted import Reply
from tests.support.helpers import image, png
from tests.support.native import held_back, shell, write

BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\nContent-Length: 6\r\n\r\n<html>"


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    return caught.value


def test_a_session_from_its_start_to_its_end(client, server, provider, folder):
    session = client.create_session(workspace=folder, model="gpt-4o")
    provider.script(write("a.txt", "a\n"))
    run = client.create_run(session.id, [{"type": "input_text", "text": "go"}, image(png())], wait=True)
    run = client.answer_approval(run.id, run.pending_approvals[0].call_id, "allow", wait=True)
    assert run.to_json() == server.get(f"/api/runs/{run.id}") == client.get_run(run.id).to_json()

    prompt, _, result, _ = client.list_entries(session.id).data
    assert client.get_blob(prompt.id, prompt.images[0].handle) == png()
    assert client.get_entry(result.id).text == "Wrote 2 bytes to a.txt."
    assert [pin.entry_id for pin in client.pin_entry(session.id, prompt.id).data] == [prompt.id]
    assert client.unpin_entry(session.id, prompt.id).data == client.list_pins(session.id).data == []
    assert len(client.get_context(session.id).messages) == 4
    assert client.get_context(session.id, messages=False).messages == []
    assert client.compact(session.id, dry_run=True).checkpoint_id is None
    usage = client.get_usage(group_by=["model", "day"], since=date(2020, 1, 1))
    assert (usage.groups[0].model, usage.total.cost_usd) == ("gpt-4o", Decimal(server.usage()["cost_usd"]))

    start = client.get_checkpoint(client.list_checkpoints(session.id).data[0].id)
    assert client.diff(start.id).data == client.diff_run(run.id).data != []
    assert client.create_checkpoint(session.id, label="good").id == run.checkpoint_id
    (folder / "a.txt").write_text("mine")
    assert refusal(client.rewind, session.id, start.id).details["conflicts"][0]["path"] == "a.txt"
    assert client.rewind(session.id, start.id, on_conflict="overwrite").files[0].action == "delete"
    assert client.list_branches(session.id).data[0].tip.entry_id
    fork = client.fork(session.id, checkpoint_id=run.checkpoint_id)
    assert client.update_session(fork.id, title=None, pinned=True).title is None
    assert client.reset_session(fork.id).id != fork.id
    assert fork.id in client.delete_session(session.id).forks


def test_stop_resume_and_processes(client, session, provider):
    run, _ = held_back(provider, session)
    assert client.stop_run(run["id"]).status == "stopped"
    provider.script(shell("sleep 300 > /dev/null 2>&1 &"))
    assert client.resume_run(run["id"], wait=True).status == "completed"
    (process,) = client.list_processes(session.id).data
    assert client.stop_process(session.id, process.id).data == []


def test_every_list_is_paged_to_its_end_with_its_filter(client, session):
    for number in range(5):
        client.create_session(title=f"Wanted {number}")
        client.create_run(session.id, f"teapot {number}", wait=True)
    for method, arguments, options, count in [
        (client.list_sessions, [], {"q": "wanted", "archived": False}, 5),
        (client.list_runs, [session.id], {}, 5),
        (client.list_entries, [session.id], {}, 10),
        (client.list_checkpoints, [session.id], {}, 6),
        (client.search, ["teapot"], {}, 5),
    ]:
        page = method(*arguments, limit=2, **options)
        items = [each.model_dump_json() for each in client.every(page)]
        assert (len(page.data), len(items), len(set(items))) == (2, count, count)


def test_errors_name_their_cause(connect, client, server):
    missing = refusal(client.get_session, "../usage")
    assert (missing.status, missing.type) == (404, "invalid_request_error")
    assert refusal(client.create_session, approval="never").param == "approval"
    assert refusal(connect(f"{server.url}/v1/", "wrong").list_sessions).status == 401
    assert refusal(connect, "localhost:8484").code == "invalid_url"
    assert refusal(connect, server.url, "two\nlines").code == "missing_token"
    server.stop()
    gone = refusal(connect(server.url, retries=0).list_sessions)
    assert (gone.status, gone.code) == (None, "connection_failed")


def test_a_call_whose_answer_is_lost_is_repeated_without_a_second_effect(connect, server, session):
    with Relay(server) as relay:
        client = connect(relay.url, retries=2)
        relay.faults += [b"", BAD_GATEWAY]
        assert client.create_run(session.id, "once", wait=True).status == "completed"
        assert len(session.entries("user")) == 1

        relay.faults += [BAD_GATEWAY] * 3
        assert refusal(client.list_sessions).code == "unexpected_reply"
        relay.faults += [b""]
        assert refusal(client.delete_session, session.id).code == "connection_failed"


def test_events_come_once_across_a_lost_connection_and_end_with_the_session(
    connect, server, session, provider
):
    gate, text = threading.Event(), "one \u2028two three four"
    provider.script(Reply(text, chunk=4, stall_after=2, gate=gate))
    with Relay(server) as relay:
        client = connect(relay.url)
        cursor = client.list_entries(session.id).cursor
        session.start("count")
        events = []
        for event in client.events(session.id, after=cursor):
            events.append(event)
            if "".join(each.text for each in events) == text[:8] and event.text:
                relay.cut()
                threading.Timer(1, gate.set).start()  # whenever this comes, no text may be repeated
            elif event.type == "run.finished":
                server.http.delete(session.path)
    assert text.startswith("".join(event.text for event in events))
    ids = [event.id for event in events if event.id]
    assert ids == sorted(set(ids))
    assert [event.entry.text for event in events if event.entry] == ["count", text]
    assert events[-1].type == "session.deleted"
