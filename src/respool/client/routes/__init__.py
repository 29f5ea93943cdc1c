"""Each native route, described once for both clients."""

from respool.client.routes.history import HistoryRoutes
from respool.client.routes.rewind import RewindRoutes
from respool.client.routes.runs import RunRoutes
from respool.client.routes.server import ServerRoutes
from respool.client.routes.sessions import SessionRoutes


class Routes(SessionRoutes, RunRoutes, HistoryRoutes, RewindRoutes, ServerRoutes):
    pass
