"""Small rollouts in Codex's format."""

from tests.transcripts.support import save, stamp


def thread_id(number):
    return f"00000000-0000-7000-8000-{number:012}"


def event(kind, **fields):
    return "event_msg", {"type": kind, **fields}


def said(role, text):
    return "response_item", {"type": "message", "role": role, "content": [{"type": "text", "text": text}]}


def counted(last, total):
    """How older versions report a call."""
    info = {"last_token_usage": {"input_tokens": last}, "total_token_usage": {"input_tokens": total}}
    return event("token_count", info=info)


def billed(call, tokens=1000, **fields):
    return "token_usage_record", {"response_id": call, "usage": {"input_tokens": tokens}, **fields}


def turn(name, *rows):
    """Seven rows, unless others are given in place of the usage."""
    return [
        event("task_started", turn_id=name),
        ("turn_context", {"turn_id": name, "model": "gpt-5.4"}),
        said("user", "<environment_context>here</environment_context>"),
        said("user", f"asks {name}"),
        said("assistant", f"answers {name}"),
        *(rows or [billed(name)]),
        event("task_complete", turn_id=name),
    ]


def rollout(home, number, rows, *, second=0, suffix="", **meta):
    opening = ("session_meta", {"id": thread_id(number), "timestamp": stamp(second), **meta})
    lines = [
        {"timestamp": stamp(second + ordinal), "ordinal": ordinal, "type": kind, "payload": payload}
        for ordinal, (kind, payload) in enumerate([opening, *rows])
    ]
    return save(
        home / f"sessions/2026/01/01/rollout-2026-01-01T00-00-00-{thread_id(number)}{suffix}.jsonl", lines
    )


def spawned_by(number):
    return {"subagent": {"thread_spawn": {"parent_thread_id": thread_id(number)}}}
