"""A history that is sent whole every turn is stored once, as a chain's is."""

from itertools import islice

from benchmarks.resent import MAX_DISK_RATIO
from benchmarks.text import ANSWER_BYTES, INPUT_BYTES, passages
from tests.scripted import Reply

QUESTIONS = list(islice(passages(INPUT_BYTES), 12))
TABLES = ("sessions", "runs", "entries", "blobs", "checkpoints", "events", "ledger")


def stored_bytes(server):
    """Of the rows: a file grows by whole pages, which is too coarse for a few turns."""
    values = (value for table in TABLES for row in server.rows(f"SELECT * FROM {table}") for value in row)
    return sum(len(value) if isinstance(value, bytes | str) else 8 for value in values if value is not None)


def test_resent_turns_take_the_room_of_a_chain(server, provider, client):
    answers = passages(ANSWER_BYTES)
    provider.respond = lambda request: Reply(next(answers))
    last = None
    for question in QUESTIONS:
        last = server.ask(question, after=last)
    chained = stored_bytes(server)

    for question in QUESTIONS:
        client.say(question)

    resent = stored_bytes(server) - chained
    assert chained / MAX_DISK_RATIO <= resent <= chained * MAX_DISK_RATIO
