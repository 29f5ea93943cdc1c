"""What is large is stored in short commits, and is still whole, shared, erased and recovered like anything else."""

import asyncio
import base64
import sqlite3
import threading
from contextlib import closing
from functools import partial
from random import Random

import pytest

from respool.history.entries import UserMessage
from respool.history.keys import OPERATOR
from respool.history.parts import Blob, File, Text
from respool.store.ahead import PIECE_BYTES, written_ahead
from respool.store.gc import files
from respool.store.sqlite.database import SqliteDatabase
from respool.store.tables import blobs, entries
from tests.erasing.support import erase, found, new_secret, places_holding
from tests.scripted import Reply
from tests.support.helpers import eventually, user
from tests.support.native import Session, held_back

PDF = b"%PDF-" + Random(0).randbytes(2 * PIECE_BYTES + 100)
TEXT = "A crane. " * 2**18
LARGEST_VALUE = """
SELECT MAX(size) FROM (
    SELECT LENGTH(data) AS size FROM blobs UNION SELECT LENGTH(payload) FROM entries
    UNION SELECT LENGTH(payload) FROM inbox UNION SELECT LENGTH(request) FROM resumable
) AS sizes"""


def with_pdf(text, pdf=PDF):
    attached = {"type": "input_file", "filename": "a.pdf", "file_data": base64.b64encode(pdf).decode()}
    return [{"type": "input_text", "text": text}, attached]


def upload(server):
    return server.sdk.files.create(file=("a.pdf", PDF), purpose="user_data").id


def blob_count(server):
    return server.rows("SELECT COUNT(*) FROM blobs")[0][0]


def test_pieces_are_read_whole_counted_as_their_whole_and_go_with_it(server):
    file_id = upload(server)
    conversation = server.do("/v1/conversations", items=[user(TEXT + "heron")])["id"]
    assert server.rows(LARGEST_VALUE)[0][0] <= PIECE_BYTES + 1
    assert server.rows("SELECT * FROM blob_holds") == []

    server.do("/api/gc")
    assert server.sdk.files.content(file_id).content == PDF
    [item] = server.get(f"/v1/conversations/{conversation}/items")["data"]
    assert item["content"][0]["text"] == TEXT + "heron"
    assert found(server, "crane") and server.do("/api/doctor")["ok"]
    sizes = server.get("/api/storage")["kinds"]
    assert (sizes["uploads"] > len(PDF), sizes["attachments"], sizes["snapshots"]) == (True, 0, 0)

    server.sdk.files.delete(file_id)
    server.sdk.conversations.delete(conversation)
    server.do("/api/gc")
    assert blob_count(server) == 0


def test_a_refused_write_leaves_nothing(server):
    secret = new_secret()
    items = [user(with_pdf(TEXT + secret, PDF + secret.encode()))]
    gone = server.do("/v1/conversations")["id"]
    server.sdk.conversations.delete(gone)
    assert server.http.post(f"/v1/conversations/{gone}/items", json={"items": items}).status_code == 404
    assert (blob_count(server), places_holding(server, secret)) == (0, set())


def test_large_input_waits_through_a_sweep_and_a_restart_and_is_stored_once(server, provider):
    session = Session.create(server)
    run, gate = held_back(provider, session)
    queued = session.start(with_pdf("Read it."))
    run.stop()
    gate.set()
    server.do("/api/gc")
    stored = server.rows("SELECT id FROM blobs WHERE size > 10000 ORDER BY id")
    server.restart()
    assert queued.resume().wait()["status"] == "completed"
    assert base64.b64encode(PDF).decode() in str(provider.requests[-1].body)
    assert server.rows("SELECT id FROM blobs WHERE size > 10000 ORDER BY id") == stored
    assert server.rows("SELECT * FROM inbox_blobs") == []


def test_a_string_is_erased_from_pieces(server, provider):
    secret, session = new_secret(), Session.create(server)
    session.say(with_pdf(f"{TEXT}{secret}", PDF + secret.encode()))
    run, gate = held_back(provider, session)
    session.start(with_pdf(f"queued {TEXT}{secret}", PDF + b"!" + secret.encode()))
    run.stop()
    gate.set()
    assert "blobs" in places_holding(server, secret)
    assert erase(server, session.entries()[0], text=secret)["records"]["queued_input"] == 1
    assert places_holding(server, secret) == set()
    assert server.do("/api/doctor")["ok"]


def test_a_large_background_response_is_kept_until_it_ends(server, provider):
    provider.script(Reply("read", gate=(gate := threading.Event())))
    started = server.do("/v1/responses", input=[user(with_pdf("Read it."))], background=True)
    provider.wait_for_requests(1)
    server.do("/api/gc")
    assert server.rows(LARGEST_VALUE)[0][0] <= PIECE_BYTES + 1
    server.restart()
    gate.set()
    eventually(lambda: server.get(f"/v1/responses/{started['id']}")["status"] == "completed")
    assert base64.b64encode(PDF).decode() in str(provider.requests[-1].body)


def test_a_sweep_spares_what_is_written_ahead(tmp_path):
    message = UserMessage((Text(TEXT), File("a.pdf", blob=Blob.of(PDF))))

    async def store_beside_a_sweep(db):
        async with written_ahead(db, [message]):
            await files.remove_all_blobs(db, await db.read(files.unheld_blobs))
            [added] = await db.write(lambda tx: entries.append(tx, None, None, [message]))
        body = (await db.read(partial(entries.find, entry_id=added.id))).body
        await db.read(partial(blobs.fill, blobs=[body.parts[1].blob]))
        return body

    with closing(SqliteDatabase(tmp_path / "respool.db")) as db:
        body = asyncio.run(store_beside_a_sweep(db.acting_for(OPERATOR)))
    assert (body, body.parts[1].blob.data) == (message, PDF)


@pytest.mark.sqlite_only
def test_recovery_restores_lost_links_and_drops_what_lost_a_piece(server, cli):
    file_id = upload(server)
    server.do("/v1/conversations", items=[user(TEXT)])
    server.stop()
    with closing(sqlite3.connect(cli.data / "respool.db")) as database, database:
        database.execute("DELETE FROM blob_pieces")
        database.execute("DELETE FROM blobs WHERE id = (SELECT MAX(blob_id) FROM entry_blobs)")
    assert "cannot be read" in cli("doctor", status=1).out

    cli("recover", "--yes", "--aside", cli.data.parent / "aside")
    server.start()
    server.do("/api/gc")
    assert (server.sdk.files.content(file_id).content, server.rows("SELECT id FROM entries")) == (PDF, [])
    assert server.do("/api/doctor")["ok"]
