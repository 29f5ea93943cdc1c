import socket
from urllib.parse import urlsplit

from tests.scripted import Reply
from tests.support.helpers import eventually
from tests.support.native import Session, held_back, shell
from tests.support.server import TOKEN


def test_a_run_is_told_in_order(provider, server, folder):
    session = Session.create(server, folder)
    provider.script(shell("echo private", text="Let me look."), Reply("Done."))
    with session.watch() as watch:
        run = session.say("go").answer()
        events = watch.until("run.finished")
    assert [event.get("entry", {}).get("kind", event["type"]) for event in events] == [
        *("run.queued", "run.started", "user", "text.delta", "assistant"),
        *(
            "approval.requested",
            "approval.answered",
            "tool_result",
            "text.delta",
            "assistant",
            "run.finished",
        ),
    ]
    assert [event["entry"] for event in events if "entry" in event] == session.entries()
    assert (events[-1]["status"], events[-1]["checkpoint_id"]) == ("completed", run["checkpoint_id"])
    assert [event["type"] for event in events if "seq" not in event] == ["text.delta"] * 2


def test_any_cursor_replays_what_follows_it_once(provider, session):
    provider.script(shell("true"))
    session.say("go")
    session.server.restart()
    with session.watch(after=0) as watch:
        whole = watch.until("run.finished")
    for cursor in range(len(whole)):
        with session.watch({"Last-Event-ID": str(cursor)}, after=0) as watch:
            assert watch.until("run.finished") == whole[cursor:]


def test_a_page_of_entries_and_the_events_behind_its_cursor_make_the_whole(provider, session):
    provider.script(*[shell("true")] * 6)
    run = session.start("go")
    page = session.get("/entries")
    with session.watch(after=page["cursor"]) as watch:
        run.wait()
        session.say("last")
        entries, whole = page["data"], session.entries()
        while len(entries) < len(whole):
            entries.append(watch.until("entry.added")[-1]["entry"])
    assert entries == whole


def test_a_cursor_from_the_future_is_reset_and_a_bad_one_is_refused(session):
    with session.watch(after=99) as watch:
        assert watch.next() == {"type": "reset", "seq": 0}
    for cursor in ("soon", "-1"):
        assert session.server.http.get(f"{session.path}/events", params={"after": cursor}).status_code == 400


def test_deltas_are_coalesced_and_a_late_watcher_gets_the_message_from_its_start(provider, session):
    text = "0123456789" * 20
    provider.script(Reply(text, chunk=1, delay=0.001, stall_after=200))
    with session.watch() as early:
        session.start("go")
        pieces = []
        while "".join(pieces) != text:
            pieces.append(early.until("text.delta")[-1]["text"])
    assert len(pieces) < 100
    with session.watch() as late:
        assert late.next().items() >= {"text": text, "first": True}.items()


def test_a_quiet_stream_has_heartbeats_and_ends_with_its_session(session, monkeypatch):
    monkeypatch.setattr("respool.server.http.streaming.HEARTBEAT_SECONDS", 0.02)
    with session.watch() as watch:
        eventually(lambda: watch.heartbeats > 3)
        session.server.http.delete(session.path)
        assert (watch.next()["type"], watch.next()) == ("session.deleted", None)


def test_a_watcher_that_leaves_stops_nothing(provider, session):
    with session.watch():
        run, gate = held_back(provider, session)
    gate.set()
    assert run.wait()["status"] == "completed"


def test_a_watcher_that_never_reads_holds_nothing_up(provider, serve):
    session = Session.create(serve(context_window=10**7))
    address = urlsplit(session.server.url)
    provider.respond = lambda request: Reply("x" * 2_000_000)
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect((address.hostname, address.port))
        head = (
            f"GET {session.path}/events HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {TOKEN}"
        )
        stuck.sendall(f"{head}\r\n\r\n".encode())
        assert stuck.recv(12) == b"HTTP/1.1 200"
        assert [session.say("go")["status"] for _ in range(3)] == ["completed"] * 3
