"""Each native route, described once for both clients."""

from __future__ import annotations  # or each `Page[...]` would make a class on import

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any, Literal, TypedDict, Unpack

from respool.client import results as r
from respool.client.calls import ApiCall, after_last, api, before_first, given, route
from respool.client.chat_routes import ChatRoutes
from respool.client.schedule_routes import ScheduleRoutes

RewindScope = Literal["both", "conversation", "files"]
OnConflict = Literal["fail", "skip", "overwrite"]
GitMode = Literal["keep", "restore"]
SandboxMode = Literal["off", "workspace", "offline"]
Moment = date | str | int


class _Settings(TypedDict, total=False):
    key: str | None
    title: str | None
    user: str | None
    model: str | None
    instructions: str | None
    limits: Mapping[str, Any] | None
    sandbox: SandboxMode | None
    agent_mode: str | None
    reset: Mapping[str, Any] | None
    budget: Mapping[str, Any] | None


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
    user: str | None
    q: str | None
    id_prefix: str | None
    child_of: str | None


class Routes(ChatRoutes, ScheduleRoutes):
    """The calls of both clients. With `wait`, one returns once the run has ended, needs an approval or is held."""

    # Sessions.

    @route
    def create_session(
        self, *, idempotency_key: str | None = None, **settings: Unpack[NewSession]
    ) -> ApiCall[r.Session]:
        """A new session, or the one that has this `key`. That keeps its settings, but takes a `budget`.

        If that is due for a timed reset, it is the fresh one.
        A `budget` has `max_usd`, `max_tokens`, `period` and `tz`. Sessions that give the same `name` in it share it.
        """
        body = given(**settings)
        return ApiCall("POST", api("sessions"), r.Session, body=body, idempotency_key=idempotency_key)

    @route
    def list_sessions(
        self, *, after: str | None = None, limit: int | None = None, **wanted: Unpack[SessionFilter]
    ) -> ApiCall[r.Page[r.Session]]:
        """The sessions, those that were used last first."""
        query = given(after=after, limit=limit, **wanted)
        return ApiCall("GET", api("sessions"), r.Page[r.Session], query, turn_page=after_last)

    @route
    def get_session(self, session_id: str) -> ApiCall[r.Session]:
        return ApiCall("GET", api("sessions", session_id), r.Session)

    @route
    def update_session(self, session_id: str, **changes: Unpack[SessionChanges]) -> ApiCall[r.Session]:
        """Change a session. What is left out stays as it is. None clears a setting."""
        return ApiCall("PATCH", api("sessions", session_id), r.Session, body=changes)

    @route
    def reset_session(
        self, session_id: str, *, if_due: bool = False, idempotency_key: str | None = None
    ) -> ApiCall[r.Session]:
        """Archive the session. Returns a fresh one with its key and its settings.

        With `if_due`, only a timed reset that is due is made, and it returns the session to go on in.
        """
        path, query = api("sessions", session_id, "reset"), given(if_due=if_due or None)
        return ApiCall("POST", path, r.Session, query, idempotency_key=idempotency_key)

    @route
    def delete_session(self, session_id: str, *, force: bool = False) -> ApiCall[r.DeletedSession]:
        """Erase a session, and its worktree. If that holds work which is not merged, this needs `force`."""
        return ApiCall("DELETE", api("sessions", session_id), r.DeletedSession, given(force=force or None))

    @route
    def relocate(self, path: str | PurePath, *, from_: str | PurePath | None = None) -> ApiCall[r.Relocated]:
        """Have the sessions of a folder that has moved work at `path`. Returns their ids.

        `from_` is where it was. That is needed only if it was copied, or moved to another disk.
        """
        body = given(**{"path": path, "from": from_})
        return ApiCall("POST", api("workspaces", "relocate"), r.Relocated, body=body)

    # Runs, and the processes that they leave.

    @route
    def create_run(
        self,
        session_id: str,
        input: str | Sequence[Mapping[str, Any]],
        *,
        mode: Literal["queue", "steer", "interrupt"] = "queue",
        limits: Mapping[str, Any] | None = None,
        wait: bool = False,
        attended: bool | None = None,
        planning: bool = False,
        user: str | None = None,
        deliver: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Run]:
        """`attended` says that a person sends it: held runs then stay held, and a failure before it holds it.

        A `planning` run changes nothing, and ends with its plan. `user` is whom it is billed to.
        `deliver` is a chat that gets the answer: `bridge`, `kind`, `chat`, and perhaps `thread` and `reply_to`.
        A `reply_to` that has come before returns its first run, from whichever session, or is `message_taken`.
        """
        body = given(
            input=input, mode=mode, limits=limits, wait=wait, attended=attended, planning=planning or None
        )
        body |= given(user=user, deliver=deliver)
        path = api("sessions", session_id, "runs")
        return ApiCall("POST", path, r.Run, body=body, idempotency_key=idempotency_key)

    @route
    def run_command(
        self,
        session_id: str,
        command: str,
        *,
        wait: bool = False,
        attended: bool | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Run]:
        """Run your own shell command as a turn that calls no model. `output_text` is what it printed."""
        body = given(command=command, wait=wait, attended=attended)
        path = api("sessions", session_id, "commands")
        return ApiCall("POST", path, r.Run, body=body, idempotency_key=idempotency_key)

    @route
    def list_runs(
        self, session_id: str, *, after: str | None = None, limit: int | None = None
    ) -> ApiCall[r.Page[r.Run]]:
        """A session's runs, newest first."""
        query = given(after=after, limit=limit)
        return ApiCall("GET", api("sessions", session_id, "runs"), r.Page[r.Run], query, turn_page=after_last)

    @route
    def get_run(self, run_id: str, *, wait: bool = False) -> ApiCall[r.Run]:
        return ApiCall("GET", api("runs", run_id), r.Run, {"wait": wait})

    @route
    def stop_run(self, run_id: str) -> ApiCall[r.Run]:
        """Stop a run. Returns once the run has settled and none of its processes lives."""
        return ApiCall("POST", api("runs", run_id, "stop"), r.Run)

    @route
    def resume_run(
        self,
        run_id: str,
        *,
        wait: bool = False,
        attended: bool | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Run]:
        """Carry on, in a new run, from one that was cut short, or send a held one. With `attended`, only that."""
        body = given(wait=wait, attended=attended)
        return ApiCall(
            "POST", api("runs", run_id, "resume"), r.Run, body=body, idempotency_key=idempotency_key
        )

    @route
    def edit_run(self, run_id: str, text: str) -> ApiCall[r.Run]:
        """Change the text of a queued run. It keeps its place and its attachments."""
        return ApiCall("PATCH", api("runs", run_id), r.Run, body={"text": text})

    @route
    def get_run_input(self, run_id: str) -> ApiCall[r.RunInput]:
        """What was sent to a run and is not yet in the history, in the form in which it can be sent again."""
        return ApiCall("GET", api("runs", run_id, "input"), r.RunInput)

    @route
    def withdraw_run(self, run_id: str) -> ApiCall[r.Run]:
        """Take back a queued run. One that has started is refused, and goes on."""
        return ApiCall("POST", api("runs", run_id, "withdraw"), r.Run)

    @route
    def get_approval(self, run_id: str, call_id: str) -> ApiCall[r.Approval]:
        """A pending approval, with its diff against the files as they are now, and the `plan` for that."""
        return ApiCall("GET", api("runs", run_id, "approvals", call_id), r.Approval)

    @route
    def answer_approval(
        self,
        run_id: str,
        call_id: str,
        decision: Literal["allow", "deny"],
        *,
        result: str | None = None,
        always: bool = False,
        scope: Literal["session", "project"] | None = None,
        plan: str | None = None,
        wait: bool = False,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Run]:
        """Allow or deny a call. `result` answers in the tool's place, or says why it is denied.

        `always` lasts for the session or, with that `scope`, for its project.
        """
        body = given(call_id=call_id, decision=decision, result=result, always=always, plan=plan, wait=wait)
        body |= given(scope=scope)
        return ApiCall(
            "POST", api("runs", run_id, "approvals"), r.Run, body=body, idempotency_key=idempotency_key
        )

    @route
    def list_grants(self, *, session: str | None = None) -> ApiCall[r.Page[r.Grant]]:
        """What is always allowed in projects or, with `session`, in that one's."""
        return ApiCall("GET", api("grants"), r.Page[r.Grant], given(session=session))

    @route
    def revoke_grant(self, grant_id: int) -> ApiCall[r.RevokedGrant]:
        return ApiCall("DELETE", api("grants", grant_id), r.RevokedGrant)

    @route
    def list_processes(self, session_id: str) -> ApiCall[r.Page[r.Process]]:
        return ApiCall("GET", api("sessions", session_id, "processes"), r.Page[r.Process])

    @route
    def stop_process(self, session_id: str, process_id: int) -> ApiCall[r.Page[r.Process]]:
        """End a process. Returns those that are left."""
        return ApiCall("DELETE", api("sessions", session_id, "processes", process_id), r.Page[r.Process])

    # Entries, context and search.

    @route
    def list_entries(
        self, session_id: str, *, before: str | None = None, limit: int | None = None
    ) -> ApiCall[r.Entries]:
        """The newest entries, oldest first, without tool output. Each further page lies before the last."""
        path = api("sessions", session_id, "entries")
        query = given(before=before, limit=limit)
        return ApiCall("GET", path, r.Entries, query, turn_page=before_first)

    @route
    def get_entry(self, entry_id: str) -> ApiCall[r.Entry]:
        """One entry, with all of a tool's output."""
        return ApiCall("GET", api("entries", entry_id), r.Entry)

    @route
    def erase_entry(
        self,
        entry_id: str,
        *,
        text: str | None = None,
        snapshots: bool = False,
        dry_run: bool = False,
        plan: str | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Erasure]:
        """Erase an entry's content for good or, with `text`, that string from all that its sessions hold."""
        body = given(text=text, snapshots=snapshots, dry_run=dry_run, plan=plan)
        path = api("entries", entry_id, "erase")
        return ApiCall("POST", path, r.Erasure, body=body, idempotency_key=idempotency_key)

    @route
    def erase_user(
        self, user: str, *, snapshots: bool = False, dry_run: bool = False, plan: str | None = None
    ) -> ApiCall[r.Erasure]:
        """Erase an end user's sessions, their turns in other sessions, and their name. What they cost stays."""
        return ApiCall(
            "DELETE", api("users", user), r.Erasure, given(snapshots=snapshots, dry_run=dry_run, plan=plan)
        )

    @route
    def get_blob(self, entry_id: str, handle: str) -> ApiCall[bytes]:
        return ApiCall("GET", api("entries", entry_id, "blobs", handle), bytes)

    @route
    def list_pins(self, session_id: str) -> ApiCall[r.Page[r.Pin]]:
        return ApiCall("GET", api("sessions", session_id, "pins"), r.Page[r.Pin])

    @route
    def pin_entry(self, session_id: str, entry_id: str) -> ApiCall[r.Page[r.Pin]]:
        """Carry an entry's text, word for word, through every later compaction."""
        return ApiCall(
            "POST", api("sessions", session_id, "pins"), r.Page[r.Pin], body={"entry_id": entry_id}
        )

    @route
    def unpin_entry(self, session_id: str, entry_id: str) -> ApiCall[r.Page[r.Pin]]:
        return ApiCall("DELETE", api("sessions", session_id, "pins", entry_id), r.Page[r.Pin])

    @route
    def get_context(self, session_id: str, *, messages: bool = True) -> ApiCall[r.Context]:
        """What the model would see next. Without `messages`, only how much that is."""
        return ApiCall("GET", api("sessions", session_id, "context"), r.Context, {"messages": messages})

    @route
    def compact(
        self, session_id: str, *, focus: str | None = None, rotate: bool = False, dry_run: bool = False
    ) -> ApiCall[r.Compaction]:
        body = given(focus=focus, rotate=rotate, dry_run=dry_run)
        return ApiCall("POST", api("sessions", session_id, "compact"), r.Compaction, body=body)

    @route
    def search(
        self,
        q: str,
        *,
        session: str | None = None,
        user: str | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> ApiCall[r.Hits]:
        """Find text in the history, newest first."""
        query = given(q=q, session=session, user=user, before=before, limit=limit)
        return ApiCall(
            "GET", api("search"), r.Hits, query, turn_page=lambda page: {"before": page.next_before}
        )

    # Checkpoints, and going back to them.

    @route
    def list_checkpoints(
        self, session_id: str, *, before: str | None = None, limit: int | None = None, inherited: bool = False
    ) -> ApiCall[r.Page[r.Checkpoint]]:
        """The latest checkpoints, oldest first. `inherited` adds those of the history that it was forked with."""
        path = api("sessions", session_id, "checkpoints")
        query = given(before=before, limit=limit, inherited=inherited)
        return ApiCall("GET", path, r.Page[r.Checkpoint], query, turn_page=before_first)

    @route
    def get_checkpoint(self, checkpoint_id: str) -> ApiCall[r.Checkpoint]:
        return ApiCall("GET", api("checkpoints", checkpoint_id), r.Checkpoint)

    @route
    def create_checkpoint(self, session_id: str, *, label: str | None = None) -> ApiCall[r.Checkpoint]:
        """Make a checkpoint. If nothing has changed since the last, that one is returned, and gets the label."""
        return ApiCall(
            "POST", api("sessions", session_id, "checkpoints"), r.Checkpoint, body=given(label=label)
        )

    @route
    def get_timeline(
        self, session_id: str, *, limit: int | None = None, inherited: bool = True
    ) -> ApiCall[r.Timeline]:
        """The session's turns, merges, compactions and rewinds in words, oldest first."""
        query = given(limit=limit, inherited=inherited)
        return ApiCall("GET", api("sessions", session_id, "timeline"), r.Timeline, query)

    @route
    def list_branches(self, session_id: str) -> ApiCall[r.Page[r.Branch]]:
        return ApiCall("GET", api("sessions", session_id, "branches"), r.Page[r.Branch])

    @route
    def diff(self, checkpoint_id: str, *, to: str | None = None) -> ApiCall[r.Diff]:
        """What changed from a checkpoint to another or, by default, to the files now."""
        return ApiCall("GET", api("checkpoints", checkpoint_id, "diff"), r.Diff, given(to=to))

    @route
    def diff_run(self, run_id: str) -> ApiCall[r.Diff]:
        """What a run changed."""
        return ApiCall("GET", api("runs", run_id, "diff"), r.Diff)

    @route
    def why(
        self, path: str | PurePath, *, line: int | None = None, end_line: int | None = None
    ) -> ApiCall[r.Why]:
        """The turns that wrote a file on the server's machine, or one of its lines, or those up to `end_line`."""
        return ApiCall("GET", api("why"), r.Why, given(path=str(path), line=line, end_line=end_line))

    @route
    def rewind(
        self,
        session_id: str,
        checkpoint_id: str,
        *,
        scope: RewindScope = "both",
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
        stop: bool = False,
        git: GitMode = "keep",
        plan: str | None = None,
        input: str | Sequence[Mapping[str, Any]] | None = None,
        planning: bool = False,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Rewind]:
        """Go back to a checkpoint. `stop` first stops a run in progress. To undo, rewind to `undo_checkpoint_id`.

        With the `plan` of a dry run, it does just what that showed, or fails with `plan_changed`.
        `input` runs behind the rewind, and is refused together with it.
        """
        body = given(checkpoint_id=checkpoint_id, scope=scope, on_conflict=on_conflict, dry_run=dry_run)
        body |= given(stop=stop, plan=plan, input=input, planning=planning or None)
        if git != "keep":  # an older server refuses a field that it does not know
            body["git"] = git
        path = api("sessions", session_id, "rewind")
        return ApiCall("POST", path, r.Rewind, body=body, idempotency_key=idempotency_key)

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
        worktree: bool = False,
        sandbox: SandboxMode | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Session]:
        """Branch a session. `workspace` is a new or empty folder, which gets the checkpoint's files.

        With `worktree` the server makes the folder: a git worktree, on a branch of its own.
        """
        body = given(checkpoint_id=checkpoint_id, agent=agent, model=model, workspace=workspace, title=title)
        body |= given(sandbox=sandbox)
        if worktree:
            body["worktree"] = True
        path = api("sessions", session_id, "fork")
        return ApiCall("POST", path, r.Session, body=body, idempotency_key=idempotency_key)

    @route
    def merge(
        self,
        session_id: str,
        *,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
        plan: str | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[r.Merge]:
        """Bring a fork's changes into its parent's folder. To undo, rewind the parent to `undo_checkpoint_id`."""
        body = given(on_conflict=on_conflict, dry_run=dry_run, plan=plan)
        path = api("sessions", session_id, "merge")
        return ApiCall("POST", path, r.Merge, body=body, idempotency_key=idempotency_key)

    # What belongs to no one session.

    @route
    def list_agents(self) -> ApiCall[r.Page[r.Agent]]:
        """The agents, the built-in one first."""
        return ApiCall("GET", api("agents"), r.Page[r.Agent])

    @route
    def agent_options(self, session_id: str) -> ApiCall[r.AgentOptions]:
        """The own modes, commands and models of a session's agent, as far as they are known."""
        return ApiCall("GET", api("sessions", session_id, "agent"), r.AgentOptions)

    @route
    def get_usage(
        self,
        *,
        session: str | None = None,
        user: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        group_by: str | Sequence[str] | None = None,
        tz: str | None = None,
    ) -> ApiCall[r.Usage]:
        """Tokens and cost. `until` is exclusive. Days begin in the IANA time zone `tz`, by default UTC."""
        query = given(session=session, user=user, since=since, until=until, group_by=group_by, tz=tz)
        return ApiCall("GET", api("usage"), r.Usage, query)

    @route
    def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ApiCall[dict[str, Any]]:
        """Any route that answers JSON, with the same retries and errors as the typed calls."""
        return ApiCall(method.upper(), path, dict[str, Any], given(**params or {}), json, idempotency_key)
