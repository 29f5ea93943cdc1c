"""A secret that is erased is nowhere, and its session goes on."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest

from tests.erasing.support import answers_about, beyond, erase, found, new_secret, places_holding
from tests.retention.support import titles
from tests.scripted import Call, Reply
from tests.support.helpers import WEATHER, contents, image, png, user
from tests.support.native import Session, error_of, held_back, shell


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_a_secret_goes_from_every_row_file_and_answer(serve, provider, folder, wire):
    server, secret = serve(wire=wire), new_secret()
    session = Session.create(server, folder, approval="auto", instructions=f"Never say {secret}.")
    provider.script(
        Reply(
            calls=[Call("shell", {"command": f"seq 20000; echo {secret} | tee env; seq 20000"})],
            reasoning=secret,
        ),
        Reply(f"It is {secret}.", reasoning="Signed after it."),
    )
    session.say(f"My key is {secret}")
    session.do("/checkpoints", label=f"with {secret}")
    for _ in range(4):
        session.say("word " * 500)
    provider.script(Reply(f"Their key is {secret}."))
    session.do("/compact")
    fork = Session(server, session.do("/fork", title=f"About {secret}"))
    fork.say(f"Again: {secret}")
    assert len(found(server, secret)) == 6
    assert {"entries", "blobs", "sessions", "checkpoints"} <= places_holding(server, secret)
    ledger = server.rows("SELECT * FROM ledger ORDER BY id")

    first = session.entries()[0]
    assert set(beyond(erase(server, first, text=secret, dry_run=True))["snapshots"]) == {session.id, fork.id}
    done = erase(server, first, text=secret, snapshots=True)

    assert places_holding(server, secret) == set()
    assert secret not in answers_about(server) + json.dumps(done)
    with session.watch(after=0) as watch:
        assert secret not in json.dumps(watch.until("entry.added"))
    assert (found(server, secret), len(found(server, '"My key is"'))) == ([], 1)
    assert server.rows("SELECT * FROM ledger ORDER BY id") == ledger
    assert (titles(server), done["sessions"]) == (
        ["About [erased]", "My key is [erased]"],
        [session.id, fork.id],
    )
    assert {"workspace", "backups", "provider"} <= set(beyond(done)) - {"snapshots"}
    assert server.do("/api/doctor")["ok"]
    for each in (session, fork):
        assert each.say("Go on")["status"] == "completed"
        assert secret not in provider.requests[-1].text
        assert "It is [erased]." in provider.requests[-1].text, "the turns stand in for their summary"


@pytest.mark.parametrize("wire", ["chat", "anthropic", "responses"])
def test_whole_entries_go_and_their_places_stay(serve, provider, wire):
    server, secret = serve(wire=wire), new_secret()
    provider.script(
        Reply(secret, [Call("weather", {"city": secret})], reasoning=secret), Reply("Wet.", reasoning="Hm")
    )
    prompt = user([{"type": "input_text", "text": f"{secret} " * 9}, image(png())])
    asked = server.ask([prompt], tools=[WEATHER])
    last = server.ask(asked.outputs(secret), asked, tools=[WEATHER])
    server.ask("a branch", last, tools=[WEATHER])
    server.ask("another", last, tools=[WEATHER])
    before = server.entries(asked.session)
    for entry in before[:3]:
        erase(server, entry)

    assert places_holding(server, secret) == set()
    assert [each["id"] for each in server.entries(asked.session)] == [each["id"] for each in before]
    assert titles(server) == ["Branch 2: another · [erased]", "[erased]"]
    assert server.get(f"/v1/responses/{asked['id']}")["output"][-1]["arguments"] == "{}"
    assert server.ask("And?", last, tools=[WEATHER])["status"] == "completed"
    assert "Wet." in provider.requests[-1].text
    assert server.rows("SELECT COUNT(*) FROM entry_blobs") == [(0,)]


def test_other_spellings_and_cut_off_pieces_go_too(server, provider):
    tail = new_secret()
    secret = f'{tail}/"é&\n{"x" * 60}{tail}'
    provider.script(Reply(calls=[Call("weather", {"city": secret})]))
    asked = server.ask(f"Use {secret}", tools=[WEATHER], metadata={"note": secret}, instructions=secret)
    nested = json.dumps({"body": json.dumps({"key": secret})})
    server.ask(asked.outputs(nested), asked)
    erase(server, server.entries(asked.session)[0], text=secret)

    assert (places_holding(server, tail), titles(server)) == (set(), ["Use [erased]…"])
    again = server.get(f"/v1/responses/{asked['id']}")
    assert (json.loads(again["output"][0]["arguments"]), again["metadata"]) == (
        {"city": "[erased]"},
        {"note": "[erased]"},
    )


def test_a_preview_binds_and_a_repeat_is_answered_alike(server):
    secret, session, other = new_secret(), Session.create(server), Session.create(server)
    session.say(secret)
    other.say(secret)
    entry = session.entries()[0]
    path = f"/api/entries/{entry['id']}/erase"
    planned = erase(server, entry, text=secret, dry_run=True)
    assert beyond(planned)["other_entries"] == [other.entries()[0]["id"]]
    session.say(f"again {secret}")
    stale = server.http.post(path, json={"text": secret, "plan": planned["plan"]})
    assert (error_of(stale), len(found(server, secret))) == ((409, "plan_changed"), 3)

    body = {"text": secret, "plan": stale.json()["error"]["plan"]}
    done = [server.do(path, {"Idempotency-Key": "k"}, **body) for _ in range(2)]
    assert (done[0], len(done[0]["entries"]), len(found(server, secret))) == (done[1], 2, 1)
    assert [each["code"] for each in erase(server, entry, text=secret)["warnings"]] == ["text_not_found"]
    assert server.http.post(path, json={"text": " "}).json()["error"]["param"] == "text"


def test_a_run_under_way_is_waited_for_and_queued_input_is_reached(server, provider):
    secret, session = new_secret(), Session.create(server)
    session.say(secret)
    run, gate = held_back(provider, session)
    session.start(f"queued {secret}")
    entry = session.entries()[0]
    assert error_of(server.http.post(f"/api/entries/{entry['id']}/erase", json={})) == (409, "session_busy")
    run.stop()
    gate.set()
    assert erase(server, entry, text=secret)["records"] == {"title": 1, "queued_input": 1}
    assert places_holding(server, secret) == set()


def test_a_background_response_whose_input_holds_the_string_is_waited_for(server, provider):
    secret, first = new_secret(), server.ask("one")
    server.ask(secret, first)
    provider.script(Reply("never", gate=threading.Event()))
    branch = server.ask(f"{'word ' * 40}{secret}", first, background=True)
    entry = server.entries(first.session)[2]
    refused = server.http.post(f"/api/entries/{entry['id']}/erase", json={"text": secret})
    assert error_of(refused) == (409, "session_busy")
    server.sdk.responses.cancel(branch["id"])
    erase(server, entry, text=secret)
    assert places_holding(server, secret) == set()


def test_a_call_that_is_not_stored_does_not_bring_its_users_name_back(server, provider):
    name, gate = new_secret(), threading.Event()
    server.ask("one", user=name)
    provider.script(Reply("late", gate=gate))
    with ThreadPoolExecutor() as pool:
        pool.submit(server.post, input="two", user=name, store=False)
        provider.wait_for_requests(2)
        server.http.delete(f"/api/users/{name}").raise_for_status()
        gate.set()
    assert (places_holding(server, name), server.usage(user=name)["calls"]) == (set(), 2)


def test_a_key_erases_only_its_own(server, with_key):
    mine, theirs = with_key(server, "mine"), with_key(server, "theirs")
    answer = theirs.ask("private", user="ana")
    entry = theirs.entries(answer.session)[0]
    assert error_of(mine.http.post(f"/api/entries/{entry['id']}/erase", json={})) == (404, "entry_not_found")
    assert error_of(mine.http.delete("/api/users/ana")) == (404, "user_not_found")
    mine.ask("other", user="ana")
    assert mine.http.delete("/api/users/ana").status_code == 200
    assert (titles(server), len(erase(theirs, entry)["entries"])) == (["private"], 1)


def test_a_client_that_resends_its_history_does_not_store_it_again(server, provider):
    secret = new_secret()
    first = server.ask(secret)
    erase(server, server.entries(first.session)[0], text=secret)
    server.ask([user(secret), {"role": "assistant", "content": "ok"}, user("more")])
    assert (places_holding(server, secret), contents(provider.requests[-1])) == (
        set(),
        ["[erased]", "ok", "more"],
    )


def test_an_older_export_brings_nothing_back(server, provider, session, cli, tmp_path):
    secret, export = new_secret(), tmp_path / "export.jsonl"
    provider.script(shell(f"echo {secret}"), Reply("done"))
    session.say(secret)
    session.do("/checkpoints", label=secret)
    export.write_text(server.http.get(f"{session.path}/export").text)
    cli("erase", session.entries()[0]["id"], "--text", "-", "--yes", input=f"{secret}\n")
    count = server.rows("SELECT COUNT(*) FROM entries")
    cli("import", export)
    assert (places_holding(server, secret), server.rows("SELECT COUNT(*) FROM entries")) == (set(), count)
    server.http.delete(session.path)
    cli("import", export)
    assert (places_holding(server, secret), titles(server)) == (set(), [])


def test_an_agents_transcript_and_its_copies_bring_nothing_back(server, cli, tmp_path):
    def transcript(name, *texts):
        rows = [
            {"type": "session", "version": 3, "id": name, "timestamp": "2026-01-01T00:00:00.123Z", "cwd": "/"}
        ]
        for n, text in enumerate(texts):
            place = {
                "id": f"r{n}",
                "parentId": f"r{n - 1}" if n else None,
                "timestamp": f"2026-01-01T00:00:0{n}.123Z",
            }
            rows.append({"type": "message", **place, "message": {"role": "user", "content": text}})
        (tmp_path / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        cli("import", tmp_path / f"{name}.jsonl")

    secret = new_secret()
    transcript("one", secret)
    assert "agent_files" in beyond(erase(server, {"id": found(server, secret)[0]["entry_id"]}))
    transcript("one", secret, "later")
    transcript("copy", secret, "forked")
    assert (places_holding(server, secret), titles(server)) == (set(), ["[erased]"] * 2)
    assert (len(found(server, "later")), len(found(server, "forked"))) == (1, 1)


def test_an_end_user_goes_and_what_they_cost_stays(server, provider, cli):
    secret, name = new_secret(), "tenant/ana@example.org"
    own = server.ask(secret, user=name)
    hosts = server.ask("hello", user="bo")
    guest = server.ask(f"as a guest {secret}", hosts, safety_identifier=name)
    last = server.ask("bye", guest, user="bo")
    ledger = server.rows("SELECT * FROM ledger ORDER BY id")

    assert error_of(server.http.delete(f"/api/users/{name}?dryrun=true"))[0] == 400
    assert server.http.request("DELETE", f"/api/users/{name}", json={"dry_run": True}).json()["plan"]
    assert error_of(server.http.delete(f"/api/users/{name}?plan=old")) == (409, "plan_changed")
    assert "no terminal" in cli("erase", "--user", name, status=1).err
    done = cli("erase", "--user", name, "--yes", "--json").json

    assert (done["deleted_sessions"], done["sessions"]) == ([own.session], [hosts.session])
    assert places_holding(server, secret) | places_holding(server, name) == set()
    assert server.rows("SELECT * FROM ledger ORDER BY id") == ledger
    assert server.usage(user=name)["calls"] == 2
    assert name not in str(server.get("/api/usage", group_by="user"))
    server.ask("again", last, user="bo")
    assert contents(provider.requests[-1]) == ["hello", "ok", "[erased]", "[erased]", "bye", "ok", "again"]


@pytest.mark.sqlite_only
def test_no_stray_copy_of_a_moved_row_is_left_in_a_page(server):
    """Rows that grow are moved between pages. About one in a thousand leaves a copy behind."""
    session, random = Session.create(server), Random(0)
    session.say("one")
    server.stop()
    with closing(sqlite3.connect(server.data / "respool.db")) as database, database:
        database.execute("PRAGMA secure_delete = ON")
        database.execute("CREATE TABLE moved (id INTEGER PRIMARY KEY, words TEXT, more TEXT)")
        for n in range(1, 20_000):
            database.execute(
                "INSERT INTO moved VALUES (?, ?, '')", (n, "zqstray" + "x" * random.randrange(200))
            )
            database.execute(
                "UPDATE moved SET more = more || 'yyyyyyyy' WHERE id = ?", [n - random.randrange(200)]
            )
        database.execute("UPDATE moved SET words = REPLACE(words, 'zqstray', 'nothing')")
    server.start()
    erase(server, session.entries()[0])
    assert places_holding(server, "zqstray") == set()


def test_what_a_withdrawn_message_brought_goes_with_its_end_user(server, provider):
    secret, session = new_secret(), Session.create(server, user="ana")
    run, _ = held_back(provider, session)
    queued = session.start([image(png() + secret.encode())])
    assert places_holding(server, secret)
    assert queued.stop()["reason"] == "withdrawn"
    run.stop()
    server.http.delete("/api/users/ana").raise_for_status()
    assert not places_holding(server, secret)
