"""Checkpoints, and going back to them."""

from pathlib import PurePath
from typing import Literal

from respool.client import results as r
from respool.client.calls import Call, api, before_first, given, route

Scope = Literal["both", "conversation", "files"]
OnConflict = Literal["fail", "skip", "overwrite"]


class RewindRoutes:
    @route
    def list_checkpoints(
        self, session_id: str, *, before: str | None = None, limit: int | None = None, inherited: bool = False
    ) -> Call[r.Page[r.Checkpoint]]:
        """The latest, oldest first. `inherited` adds those of the history that it was forked with."""
        path, query = (
            api("sessions", session_id, "checkpoints"),
            given(before=before, limit=limit, inherited=inherited),
        )
        return Call("GET", path, r.Page[r.Checkpoint], query, turn_page=before_first)

    @route
    def get_checkpoint(self, checkpoint_id: str) -> Call[r.Checkpoint]:
        return Call("GET", api("checkpoints", checkpoint_id), r.Checkpoint)

    @route
    def create_checkpoint(self, session_id: str, *, label: str | None = None) -> Call[r.Checkpoint]:
        """If nothing has changed since the last checkpoint, that one is returned, and gets the label."""
        return Call("POST", api("sessions", session_id, "checkpoints"), r.Checkpoint, body=given(label=label))

    @route
    def list_branches(self, session_id: str) -> Call[r.Page[r.Branch]]:
        return Call("GET", api("sessions", session_id, "branches"), r.Page[r.Branch])

    @route
    def diff(self, checkpoint_id: str, *, to: str | None = None) -> Call[r.Diff]:
        """What changed from a checkpoint to another or, by default, to the files now."""
        return Call("GET", api("checkpoints", checkpoint_id, "diff"), r.Diff, given(to=to))

    @route
    def diff_run(self, run_id: str) -> Call[r.Diff]:
        """What a run changed."""
        return Call("GET", api("runs", run_id, "diff"), r.Diff)

    @route
    def rewind(
        self,
        session_id: str,
        checkpoint_id: str,
        *,
        scope: Scope = "both",
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
        stop: bool = False,
        idempotency_key: str | None = None,
    ) -> Call[r.Rewind]:
        """`stop` first stops a run in progress. To undo, rewind to the result's `undo_checkpoint_id`."""
        body = given(
            checkpoint_id=checkpoint_id, scope=scope, on_conflict=on_conflict, dry_run=dry_run, stop=stop
        )
        return Call(
            "POST",
            api("sessions", session_id, "rewind"),
            r.Rewind,
            body=body,
            idempotency_key=idempotency_key,
        )

    @route
    def fork(
        self,
        session_id: str,
        *,
        checkpoint_id: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        workspace: str | PurePath | None = None,
        title: str | None = None,
        idempotency_key: str | None = None,
    ) -> Call[r.Session]:
        """`workspace` is a new or empty folder, which gets the checkpoint's files."""
        body = given(checkpoint_id=checkpoint_id, agent=agent, model=model, workspace=workspace, title=title)
        return Call(
            "POST", api("sessions", session_id, "fork"), r.Session, body=body, idempotency_key=idempotency_key
        )
