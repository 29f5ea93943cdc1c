"""Runs, and the processes that they leave."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from respool.client import results as r
from respool.client.calls import Call, after_last, api, given, route


class RunRoutes:
    """With `wait`, a call returns once the run has ended, needs an approval or is held."""

    @route
    def create_run(
        self,
        session_id: str,
        input: str | Sequence[Mapping[str, Any]],
        *,
        mode: Literal["queue", "steer", "interrupt"] = "queue",
        limits: Mapping[str, Any] | None = None,
        wait: bool = False,
        idempotency_key: str | None = None,
    ) -> Call[r.Run]:
        body = given(input=input, mode=mode, limits=limits, wait=wait)
        return Call(
            "POST", api("sessions", session_id, "runs"), r.Run, body=body, idempotency_key=idempotency_key
        )

    @route
    def list_runs(
        self, session_id: str, *, after: str | None = None, limit: int | None = None
    ) -> Call[r.Page[r.Run]]:
        """Newest first."""
        query = given(after=after, limit=limit)
        return Call("GET", api("sessions", session_id, "runs"), r.Page[r.Run], query, turn_page=after_last)

    @route
    def get_run(self, run_id: str, *, wait: bool = False) -> Call[r.Run]:
        return Call("GET", api("runs", run_id), r.Run, {"wait": wait})

    @route
    def stop_run(self, run_id: str) -> Call[r.Run]:
        """Returns once the run has settled and none of its processes lives."""
        return Call("POST", api("runs", run_id, "stop"), r.Run)

    @route
    def resume_run(self, run_id: str, *, wait: bool = False) -> Call[r.Run]:
        """Carry on, in a new run, from one that was cut short. For a held run, let the queue go on."""
        return Call("POST", api("runs", run_id, "resume"), r.Run, body={"wait": wait})

    @route
    def answer_approval(
        self,
        run_id: str,
        call_id: str,
        decision: Literal["allow", "deny"],
        *,
        result: str | None = None,
        always: bool = False,
        wait: bool = False,
    ) -> Call[r.Run]:
        """`result` answers in the tool's place, or says why the call is denied."""
        body = given(call_id=call_id, decision=decision, result=result, always=always, wait=wait)
        return Call("POST", api("runs", run_id, "approvals"), r.Run, body=body)

    @route
    def list_processes(self, session_id: str) -> Call[r.Page[r.Process]]:
        return Call("GET", api("sessions", session_id, "processes"), r.Page[r.Process])

    @route
    def stop_process(self, session_id: str, process_id: int) -> Call[r.Page[r.Process]]:
        """Returns those that are left."""
        return Call("DELETE", api("sessions", session_id, "processes", process_id), r.Page[r.Process])
