"""The checks between a request's arrival and its answer."""

from . import embeddings, google, overflow
from .rules import EVERY_WIRE, Refused, parse, require
from .usage import prompt_tokens
from .wires import RULES_BY_VENDOR

KEY_HEADERS = ("x-api-key", "x-goog-api-key")


def check_key(headers, key):
    offered = headers.get("Authorization") == f"Bearer {key}" or key in map(headers.get, KEY_HEADERS)
    require(key is None or offered, "Incorrect API key provided.", status=401, code="invalid_api_key")


def admit(request, vendor, provider):
    """Fill in the request's body and token count, or raise `Refused`."""
    request.body = parse(request.raw)
    check_key(request.headers, provider.key)
    if request.wire == "embeddings":
        embeddings.admit(request)
        return
    rules = google.RULES if vendor == "google" else (*EVERY_WIRE, *RULES_BY_VENDOR[vendor])
    try:
        request.input_tokens = prompt_tokens(request, provider.token_scale)
        for rule in rules:
            rule(request, provider)
    except (AttributeError, KeyError, TypeError) as error:
        # Rules read the body as if it had the documented shape; this stands in for a schema.
        raise Refused(f"The request has a missing or mistyped field: {error!r}") from error
    request.input_tokens = overflow.tokens_read(vendor, request.input_tokens, provider.window)
