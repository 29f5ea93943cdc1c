"""What belongs to no one session."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from respool.client import results as r
from respool.client.calls import Call, api, given, route

Moment = date | str | int


class ServerRoutes:
    @route
    def list_agents(self) -> Call[r.Page[r.Agent]]:
        """The built-in agent comes first."""
        return Call("GET", api("agents"), r.Page[r.Agent])

    @route
    def get_usage(
        self,
        *,
        session: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        group_by: str | Sequence[str] | None = None,
        tz: str | None = None,
    ) -> Call[r.Usage]:
        """`until` is exclusive. Days begin in the IANA time zone `tz`, by default UTC."""
        query = given(session=session, since=since, until=until, group_by=group_by, tz=tz)
        return Call("GET", api("usage"), r.Usage, query)

    @route
    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Call[dict[str, Any]]:
        """Any route that answers JSON, with the same retries and errors as the typed calls."""
        return Call(method.upper(), path, dict[str, Any], given(**params or {}), json, idempotency_key)
