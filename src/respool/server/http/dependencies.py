"""What a route gets from its request: the node, and the database as its caller may see it."""

from fastapi import Depends
from starlette.requests import HTTPConnection

from respool.sessions.core import access
from respool.sessions.node.node import Node
from respool.store.db.database import Database

CALLERS_DB = "respool.callers_db"


def node_of(request: HTTPConnection) -> Node:
    node: Node = request.app.state.node
    return node


def db_of(request: HTTPConnection) -> Database:
    """The handle that the guard made. Where it asked for no token, this one refuses every transaction."""
    db: Database = request.scope.get(CALLERS_DB) or node_of(request).db
    return db


async def _require_operator(request: HTTPConnection) -> None:
    access.require_operator(db_of(request).caller)


# For routes that concern the whole server. They take its own token, and no key.
OPERATOR_ONLY = [Depends(_require_operator)]
