"""One attempt at a provider's `/embeddings`. Request and reply pass through: only the usage is read."""

import asyncio
import json
import re
from collections.abc import Callable

from respool import safe_json
from respool.errors import InvalidRequest
from respool.history.usage import Charge, Usage, usage_of
from respool.models.catalog import Pricer
from respool.models.errors import Fault, ModelError, classify
from respool.models.providers import LOCAL, Route
from respool.models.transport import NotAccepted, Transport
from respool.models.wires import WIRES
from respool.safe_json import as_object

# A longer reply is no error message. Parsing its numbers would hold up every request, also from a thread.
_MAX_PARSED_BYTES = 256 * 1024
_USAGE = re.compile(rb'"usage"\s*:\s*')
_MAX_USAGE_BYTES = 4096


def require_embeddings(route: Route) -> None:
    if route.provider.name == LOCAL:
        reason = "the embedded model only writes text"
    elif route.provider.wire == "anthropic":
        reason = "Anthropic's protocol has none"
    else:
        return
    message = f"The model {route.name!r} gives no embeddings: {reason}. Name a model of another provider."
    raise InvalidRequest(message, param="model", code="embeddings_not_supported")


async def attempt(
    transport: Transport, route: Route, body: bytes, price: Pricer, bill: Callable[[Charge], None]
) -> bytes:
    """The provider's reply. An attempt that it did not refuse is billed, with or without a usage."""
    provider = route.provider
    usage, may_be_billed = None, True
    try:
        response = await transport.post(
            f"{provider.url}/embeddings", WIRES[provider.wire].headers(provider.key), body
        )
        reply = await transport.read_bytes(response)
        if len(reply) > _MAX_PARSED_BYTES:
            usage = _usage(await asyncio.to_thread(_find_usage, reply))
        else:
            usage = _usage(_parse(reply).get("usage"))
    except NotAccepted:
        may_be_billed = False
        raise
    finally:
        if may_be_billed:
            bill(Charge(route.name, usage, price(usage) if usage else None, "embedding"))
    return reply


def _parse(reply: bytes) -> safe_json.JsonObject:
    """Some gateways send an error with the status 200."""
    try:
        parsed = as_object(safe_json.loads(reply))
    except safe_json.BadJson:
        parsed = {}
    if parsed.get("error"):
        raise NotAccepted(classify(None, parsed))
    if "data" not in parsed:
        raise ModelError(Fault.CUT_OFF, "its answer holds no embeddings")
    return parsed


def _find_usage(reply: bytes) -> object:
    found = _USAGE.search(reply)
    if found is None:
        return None
    text = reply[found.end() : found.end() + _MAX_USAGE_BYTES].decode(errors="replace")
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None


def _usage(reported: object) -> Usage | None:
    """Some providers give only a total, which is all input."""
    counts = as_object(reported)
    return usage_of(counts, "prompt_tokens") or usage_of(counts, "total_tokens")
