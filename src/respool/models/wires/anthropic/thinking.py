"""Which thinking blocks may go back to the model.

A signature covers all that came before its block. So a finished block is stored with a stamp of what can
change there, and is replayed only in a request that has the same stamp.
"""

import hashlib

import orjson

from respool.history.parts import Reasoning
from respool.models.request import Request
from respool.models.wires.base import JSON_ONLY, must_call, paragraphs
from respool.models.wires.turns import system_text
from respool.safe_json import JsonObject

THINKING_TYPES = ("thinking", "redacted_thinking")
# On the reasoning of another wire's model, for clients that demand a signature. No provider ever gets it.
NO_SIGNATURE = "respool"


def system_prompt(request: Request) -> str | None:
    """The wire has a format for a schema, but none for JSON of any shape."""
    wanted = request.setup.options.format
    json_only = JSON_ONLY if wanted and wanted.type == "json_object" else None
    return paragraphs(system_text(request), json_only)


def stamp_of(request: Request) -> str:
    covered: list[object] = [request.revision, system_prompt(request), request.setup.tools]
    if must_call(request.setup.options):  # some models are told so in the system prompt
        covered.append(request.setup.options.forced_tool)
    return hashlib.sha256(orjson.dumps(covered)).hexdigest()[:12]


def sealed(block: JsonObject, stamp: str) -> JsonObject:
    """The `extra` of a part that stands for a finished block. The part's text is the block's `thinking`."""
    if block.get("type") == "thinking" and not block.get("signature"):
        return {}
    return {"stamp": stamp, "block": {name: value for name, value in block.items() if name != "thinking"}}


def unsealed(part: Reasoning, stamp: str) -> JsonObject | None:
    """The block that `part` was read from, if it is valid under this stamp."""
    if not part.extra or part.extra.get("stamp") != stamp:
        return None
    block: JsonObject = part.extra["block"]
    return block | {"thinking": part.text} if block.get("type") == "thinking" else block
