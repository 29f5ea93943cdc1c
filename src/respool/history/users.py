"""End users: the customers of whoever calls us. Callers choose their names, and we check none."""

import hashlib

MAX_NAME_LENGTH = 256


def stored_name(name: str | None) -> str | None:
    """A longer name ends in a hash of the whole, so that two stay apart. A stored name maps to itself."""
    if name and len(name) > MAX_NAME_LENGTH:
        return name[: MAX_NAME_LENGTH - 32] + hashlib.sha256(name.encode()).hexdigest()[:32]
    return name or None


def digest_of(name: str) -> bytes:
    """What the ledger and the budgets know a user by. It outlasts the erasure of the name."""
    return hashlib.sha256(f"end user {stored_name(name)}".encode()).digest()[:16]
