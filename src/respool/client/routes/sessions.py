"""Sessions."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, TypedDict, Unpack

from respool.client import results as r
from respool.client.calls import Call, after_last, api, given, route


class _Settings(TypedDict, total=False):
    key: str | None
    title: str | None
    model: str | None
    instructions: str | None
    limits: Mapping[str, Any] | None


class NewSession(_Settings, total=False):
    agent: str | None
    workspace: str | PurePath | None
    approval: Literal["ask", "auto"] | None


class SessionChanges(_Settings, total=False):
    approval: Literal["ask", "auto"]
    pinned: bool
    archived: bool
    granted: list[Any]


class SessionFilter(TypedDict, total=False):
    archived: bool | Literal["any"] | None
    pinned: bool | None
    busy: bool | None
    origin: str | None
    agent: str | None
    workspace: str | PurePath | None
    key: str | None
    q: str | None
    id_prefix: str | None


class SessionRoutes:
    @route
    def create_session(
        self, *, idempotency_key: str | None = None, **settings: Unpack[NewSession]
    ) -> Call[r.Session]:
        """A new session, or the one that has this `key`."""
        return Call(
            "POST", api("sessions"), r.Session, body=given(**settings), idempotency_key=idempotency_key
        )

    @route
    def list_sessions(
        self, *, after: str | None = None, limit: int | None = None, **wanted: Unpack[SessionFilter]
    ) -> Call[r.Page[r.Session]]:
        """Those that were used last come first."""
        query = given(after=after, limit=limit, **wanted)
        return Call("GET", api("sessions"), r.Page[r.Session], query, turn_page=after_last)

    @route
    def get_session(self, session_id: str) -> Call[r.Session]:
        return Call("GET", api("sessions", session_id), r.Session)

    @route
    def update_session(self, session_id: str, **changes: Unpack[SessionChanges]) -> Call[r.Session]:
        """What is left out stays as it is. None clears a setting."""
        return Call("PATCH", api("sessions", session_id), r.Session, body=changes)

    @route
    def reset_session(self, session_id: str, *, idempotency_key: str | None = None) -> Call[r.Session]:
        """Archive the session. Returns a fresh one with its key and its settings."""
        return Call("POST", api("sessions", session_id, "reset"), r.Session, idempotency_key=idempotency_key)

    @route
    def delete_session(self, session_id: str) -> Call[r.DeletedSession]:
        return Call("DELETE", api("sessions", session_id), r.DeletedSession)
