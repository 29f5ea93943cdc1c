"""Small transcripts in Pi's format, and what tests ask of an import."""

from datetime import UTC, datetime

from tests.support.native import Session
from tests.transcripts.keeping import jsonl

START = 1_750_000_000


def stamp(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def header(name, **fields):
    return {"type": "session", "version": 3, "id": name, "timestamp": stamp(0), "cwd": "/etc", **fields}


def row(number, parent=..., kind="message", **fields):
    parent = number - 1 if parent is ... else parent
    links = {"id": f"r{number}", "parentId": f"r{parent}" if parent else None}
    return {"type": kind, **links, "timestamp": stamp(number), **fields}


def asked(number, text, parent=...):
    return row(number, parent, message={"role": "user", "content": text})


def answered(number, text, parent=..., calls=(), **usage):
    blocks = [{"type": "toolCall", "id": each, "name": "bash", "arguments": {}} for each in calls]
    content, usage = [{"type": "text", "text": text}, *blocks], {"input": 100, "output": 10} | usage
    return row(
        number, parent, message={"role": "assistant", "model": "gpt-4o", "content": content, "usage": usage}
    )


def returned(number, call_id, text, parent=...):
    return row(number, parent, message={"role": "toolResult", "toolCallId": call_id, "content": text})


def chat(name, turns=1, **fields):
    pairs = ([asked(2 * n + 1, f"{name} asks {n}"), answered(2 * n + 2, f"answer {n}")] for n in range(turns))
    return [header(name, **fields), *(each for pair in pairs for each in pair)]


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jsonl(rows))
    return path


def sessions_in(server, report):
    return [Session(server, each) for each in report["sessions"]]


def texts(session):
    return [entry["text"] for entry in session.entries() if entry.get("text")]


def tokens(server):
    total = server.usage()
    return total["input_tokens"], total["cache_read_tokens"], total["output_tokens"]
