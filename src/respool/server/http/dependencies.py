"""What a route gets from its request: the node, and the database as its caller may see it."""

from starlette.requests import HTTPConnection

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
