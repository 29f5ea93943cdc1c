"""Names for servers' tools that every provider accepts."""

import hashlib
import re

_MAX_LENGTH = 64
_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def tool_name(server: str, tool: str) -> str:
    """`server__tool`, with a hash if that is illegal or could be another's. No other tool affects it."""
    plain = f"{server}__{tool}"
    if _LEGAL.fullmatch(plain) and len(plain) <= _MAX_LENGTH and plain.index("__") == len(server):
        return plain
    digest = hashlib.sha256(f"{server}\0{tool}".encode()).hexdigest()[:8]
    legal = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", f"{server[:30]}__{tool}")
    return f"{legal[: _MAX_LENGTH - len(digest) - 1]}_{digest}"
