"""The headers that an `mcp` tool brings for its server. No error here repeats a value."""

import re

from respool.errors import InvalidRequest

MAX_HEADERS = 32
MAX_VALUE_LENGTH = 16_384

_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
# These would steer the request to another host or another's MCP session, or break its framing.
_RESERVED = re.compile(
    r"host|connection|upgrade|expect|te|trailer|transfer-encoding|content-(length|encoding)"
    r"|forwarded|x-forwarded-.*|proxy-.*|mcp-.*|last-event-id",
    re.IGNORECASE,
)


def request_headers(authorization: str | None, headers: dict[str, str], param: str) -> dict[str, str] | None:
    """None if the tool brings none. An empty token is refused, or its user would act as the operator."""
    checked = {}
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise _bad("A header's name must be 1 to 128 letters, digits, `-` or `_`.", f"{param}.headers")
        if _RESERVED.fullmatch(name):
            raise _bad(f"A request cannot set the header {name}.", f"{param}.headers")
        checked[name.lower()] = _value(value, f"{param}.headers")
    if authorization is not None:
        if "authorization" in checked:
            raise _bad("Give `authorization` or an Authorization header, not both.", f"{param}.authorization")
        checked["authorization"] = f"Bearer {_value(authorization, f'{param}.authorization')}"
    return checked or None


def _value(value: str, param: str) -> str:
    value = value.strip(" ")
    if not (value.isascii() and value.isprintable() and 0 < len(value) <= MAX_VALUE_LENGTH):
        raise _bad(
            f"A token or a header must be one line of 1 to {MAX_VALUE_LENGTH} ASCII characters.", param
        )
    return value


def _bad(message: str, param: str) -> InvalidRequest:
    return InvalidRequest(message, param=param, code="invalid_value")
