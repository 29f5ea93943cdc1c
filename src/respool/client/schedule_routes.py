"""The routes of schedules, with what they answer."""

from __future__ import annotations  # or each `Page[...]` would make a class on import

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict, Unpack

from respool.client.calls import ApiCall, after_last, api, given, route
from respool.client.results import Notice, Page, Result


class Firing(Result):
    """What became of one time. `outcome` is its run's status, or `held`, `skipped` or `declined`."""

    id: int
    due_at: int
    fired_at: int
    manual: bool
    outcome: str
    code: str | None
    detail: str | None
    run_id: str | None
    session_id: str | None


class Schedule(Result):
    """`when` has its times in words, and `trouble` says why it fails, is blocked or was paused by the server."""

    id: str
    name: str | None
    key: str | None
    cron: str | None
    at: str | None
    tz: str
    when: str
    input: str
    session_id: str | None
    session: dict[str, Any] | None
    limits: dict[str, Any] | None
    check: str | None
    deliver: dict[str, Any] | None
    webhook: str | None
    paused: bool
    pause_reason: str | None
    next_at: int | None
    last_firing: Firing | None
    failures: int
    trouble: str | None
    warnings: list[Notice]
    created_at: int


class DeletedSchedule(Result):
    id: str
    deleted: bool


class ScheduleFields(TypedDict, total=False):
    name: str | None
    cron: str | None
    at: datetime | str | None
    tz: str | None
    session_id: str | None
    session: Mapping[str, Any] | None
    limits: Mapping[str, Any] | None
    check: str | None
    deliver: Mapping[str, Any] | None
    webhook: str | None
    paused: bool


class ScheduleChanges(ScheduleFields, total=False):
    input: str


class ScheduleRoutes:
    """The calls on schedules."""

    @route
    def create_schedule(
        self, input: str, *, idempotency_key: str | None = None, **fields: Unpack[ScheduleFields]
    ) -> ApiCall[Schedule]:
        """Send `input` at the times of `cron` or once `at` a time: to `session_id`, or to a fresh `session`."""
        body = given(input=input, **fields)
        return ApiCall("POST", api("schedules"), Schedule, body=body, idempotency_key=idempotency_key)

    @route
    def list_schedules(
        self, *, session: str | None = None, after: str | None = None, limit: int | None = None
    ) -> ApiCall[Page[Schedule]]:
        """Newest first."""
        query = given(session=session, after=after, limit=limit)
        return ApiCall("GET", api("schedules"), Page[Schedule], query, turn_page=after_last)

    @route
    def get_schedule(self, schedule_id: str) -> ApiCall[Schedule]:
        return ApiCall("GET", api("schedules", schedule_id), Schedule)

    @route
    def update_schedule(self, schedule_id: str, **changes: Unpack[ScheduleChanges]) -> ApiCall[Schedule]:
        """Change a schedule, or pause or resume it with `paused`. What is left out stays as it is."""
        return ApiCall("PATCH", api("schedules", schedule_id), Schedule, body=changes)

    @route
    def delete_schedule(self, schedule_id: str) -> ApiCall[DeletedSchedule]:
        return ApiCall("DELETE", api("schedules", schedule_id), DeletedSchedule)

    @route
    def run_schedule(self, schedule_id: str, *, idempotency_key: str | None = None) -> ApiCall[Firing]:
        """Fire it now. This waits for its check, and not for its run."""
        return ApiCall("POST", api("schedules", schedule_id, "run"), Firing, idempotency_key=idempotency_key)

    @route
    def list_firings(
        self, schedule_id: str, *, after: int | None = None, limit: int | None = None
    ) -> ApiCall[Page[Firing]]:
        """Newest first."""
        path, query = api("schedules", schedule_id, "firings"), given(after=after, limit=limit)
        return ApiCall("GET", path, Page[Firing], query, turn_page=after_last)
