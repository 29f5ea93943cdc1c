import secrets
import subprocess
import sys
from contextlib import suppress

from respool.store.db.packing import DAMAGE, unpack
from tests.support import remnants


def new_secret():
    return f"zq{secrets.token_hex(12)}"


def places_holding(server, secret):
    """The tables with a row that holds it, compressed or not, and the files of the data folder."""
    tail = secret[-12:]  # the search index leaves out what a word shares with the one before
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'search'"
    if server.database:
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    tables = [
        table
        for (table,) in server.rows(listing)
        if any(tail in _readable(value) for row in server.rows(f"SELECT * FROM {table}") for value in row)
    ]
    # In another process, since closing a database's file here would drop the locks of a server in this one.
    command = [sys.executable, "-P", remnants.__file__, server.data, tail]
    grep = subprocess.run(command, capture_output=True, text=True, check=True)
    return {*tables, *grep.stdout.split()}


def answers_about(server):
    """All that the routes tell of every session."""
    paths = ["/api/sessions?archived=any", "/api/usage?group_by=session"]
    for session in server.get("/api/sessions", archived="any")["data"]:
        path = f"/api/sessions/{session['id']}"
        parts = ("", "/entries", "/context", "/runs", "/checkpoints", "/export", "/export?format=markdown")
        paths += [path + part for part in parts]
        paths += [f"/api/entries/{entry['id']}" for entry in server.entries(session["id"])]
    replies = [server.http.get(path) for path in paths]
    assert {reply.status_code for reply in replies} == {200}
    return "\n".join(reply.text for reply in replies)


def erase(server, entry, **body):
    return server.do(f"/api/entries/{entry['id']}/erase", **body)


def found(server, words):
    return server.get("/api/search", q=words)["data"]


def beyond(erasure):
    return {place["kind"]: place["names"] for place in erasure["unreachable"]}


def _readable(value):
    if isinstance(value, bytes):
        with suppress(*DAMAGE):
            value += unpack(value)
    return str(value)
