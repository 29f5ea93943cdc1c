"""A command's output and a provider's retries, as live events."""

import socket
import time

from respool.sessions.journal.progress import MAX_LINES, MAX_TAIL_BYTES, OUTPUT_SECONDS
from tests.scripted import Failure, Reply
from tests.support.gates import waiting_for
from tests.support.native import Session, shell
from tests.support.server import TOKEN


def output_until(watch, ending):
    texts = [""]
    while not texts[-1].endswith(ending):
        texts.append(watch.until("output.updated")[-1]["text"])
    return texts[1:]


def test_output_is_plain_text_and_goes_only_to_those_who_ask(session, provider, folder):
    first = r"printf '\033]0;title\007\033[1;32mok\033[0m\r\n10%%\r20%%\r99%%\nab\bc caf\303'"
    second = r"printf '\251 \377\000!\033[3'"
    provider.script(shell(f"{first}; {waiting_for('one')}; {second}; {waiting_for('two')}"))
    with session.watch(progress=True) as watch, session.watch() as released:
        run = session.start("work")
        assert output_until(watch, "caf")[-1] == "ok\n99%\nac caf"
        (folder / "one").touch()
        assert output_until(watch, "!")[-1] == "ok\n99%\nac café \ufffd!"
        with session.watch(progress=True) as late:
            event = late.next()
        call = session.entries("assistant")[0]["calls"][0]
        assert (event["run_id"], event["call_id"], "seq" in event) == (run["id"], call["call_id"], False)
        assert event["text"].endswith("café \ufffd!")
        (folder / "two").touch()
        assert watch.until("run.finished")[-1]["status"] == "completed"
        assert not [event for event in released.until("run.finished") if "output" in event["type"]]


def test_a_flood_is_bounded_and_a_watcher_that_reads_nothing_holds_nothing_up(session, provider, folder):
    flood = "yes | head -c 100000000; yes € | tr -d '\\n' | head -c 3000000; echo end"
    provider.script(shell(f"seq 50; {waiting_for('one')}; {flood}; {waiting_for('two')}"))
    address = ("127.0.0.1", session.server.http.base_url.port)
    with session.watch(progress=True) as watch, socket.create_connection(address) as deaf:
        head = f"GET {session.path}/events?progress=true HTTP/1.1\r\nHost: localhost\r\n"
        deaf.sendall(f"{head}Authorization: Bearer {TOKEN}\r\n\r\n".encode())
        run = session.start("work")
        assert output_until(watch, "50")[-1].split() == [str(n) for n in range(51 - MAX_LINES, 51)]
        began = time.monotonic()
        (folder / "one").touch()
        texts = output_until(watch, "end")
        assert len(texts) <= 1 + (time.monotonic() - began) / OUTPUT_SECONDS
        assert max(len(text.encode()) for text in texts) <= MAX_TAIL_BYTES
        assert set(texts[-1].removesuffix("end")) == {"€"}
        (folder / "two").touch()
        assert run.wait()["status"] == "completed"


def test_a_retry_says_why_which_and_when_and_never_the_key(serve, provider):
    session = Session.create(serve(retries=2, upstream_key="sk-very-secret"))
    provider.script(Failure(429, "Slow down, sk-very-secret", retry_after=0.5), Failure(503, retry_after=50))
    with session.watch(progress=True) as watch:
        run = session.start("work")
        first = watch.until("retry.scheduled")[-1]
        assert (first["attempt"], first["max_attempts"]) == (1, 2)
        assert "Slow down, [key]" in first["reason"]
        watch.until("retry.scheduled")
        with session.watch(progress=True) as late:
            second = late.next()
        assert (second["attempt"], 0 < second["seconds"] <= 50) == (2, True)
        run.stop()
        watch.until("run.finished")

    provider.script(Reply("fine"))
    with session.watch(progress=True) as watch:
        session.start("again")
        assert not [event for event in watch.until("run.finished") if "retry" in event["type"]]
