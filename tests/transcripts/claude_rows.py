"""Small transcripts in Claude Code's format."""

from tests.transcripts.support import stamp


def row(number, kind, parent=..., **fields):
    parent = number - 1 if parent is ... else parent
    links = {"uuid": f"r{number}", "parentUuid": f"r{parent}" if parent else None}
    return {"type": kind, **links, "sessionId": "one", "timestamp": stamp(number), **fields}


def asked(number, text, parent=..., **fields):
    return row(number, "user", parent, message={"role": "user", "content": text}, **fields)


def answered(number, text, parent=..., call=None, model="claude-sonnet-4-6", stop="end_turn", **usage):
    message = {
        "id": call or f"msg_{number}",
        "model": model,
        "content": [{"type": "text", "text": text}],
        "stop_reason": stop,
        "usage": {"input_tokens": 1000, "output_tokens": 100} | usage,
    }
    return row(number, "assistant", parent, message=message)
