"""What the signature of an Anthropic thinking block covers."""

import hashlib
from typing import NamedTuple

import orjson


class Thought(NamedTuple):
    model: str
    text: str | None  # None for a redacted block
    prefix: str


def thinking_is_enabled(request):
    return (request.body.get("thinking") or {}).get("type") == "enabled"


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def without_cache_markers(content):
    """Content as the model sees it. A marker needs a block, so a string equals its one text block."""
    blocks = [dict(block) for block in as_blocks(content)]
    for block in blocks:
        block.pop("cache_control", None)
        if "content" in block:
            block["content"] = without_cache_markers(block["content"])
    return blocks


def prefix_hashes(request):
    """For each message, and then for the reply, a hash of all that comes before it."""
    preamble = [without_cache_markers(request.body.get(key)) for key in ("system", "tools")]
    turns = [[message["role"], without_cache_markers(message["content"])] for message in request.messages]
    digest = hashlib.sha256()
    hashes = []
    for part in [preamble, *turns]:
        digest.update(orjson.dumps(part, option=orjson.OPT_SORT_KEYS))
        hashes.append(digest.hexdigest())
    return hashes
