"""Routes that concern the whole server take its own token, and no key."""

from fastapi import Depends

from respool.errors import Forbidden
from respool.store.tables import keys


async def _require_operator() -> None:
    if keys.caller.get():
        raise Forbidden("This needs the server's own token.", code="operator_only")


OPERATOR_ONLY = [Depends(_require_operator)]
