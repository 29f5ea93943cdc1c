"""Answers a command's reading calls, and an import's, straight from a data folder that has no server.

It declines all that is not plain: another route, a refusal, a folder that has moved or needs recovery.
The command then starts a server inside itself, so errors and recovery have one implementation.
Each answer imports its own view, since a command's time is nearly all imports.
"""

import asyncio
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError

from respool import safe_json
from respool.config import Settings
from respool.errors import InvalidRequest, RespoolError
from respool.sessions.node.reading import has_leftovers, open_for_reading
from respool.store.folder import DataFolder, read_last_end
from respool.tasks import uninterrupted
from respool.views.ids import checkpoint_number, session_uid

Fields = Mapping[str, Any]

_SESSION_PATH = re.compile(r"/api/sessions/(\w+)")
# A larger batch is for a server to judge, whose limits on a body go beyond its size.
_MAX_IMPORT_BYTES = 16 * 2**20


class FolderReader:
    """Has the database open, as its one writer, until `close`."""

    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self._settings = settings
        self._opened = ExitStack()
        self._db = self._opened.enter_context(open_for_reading(settings, folder))
        self._loop = self._opened.enter_context(asyncio.Runner())
        self._opened.callback(lambda: self._loop.run(self._db.finish_writing()))

    def close(self) -> None:
        self._opened.close()

    def answer(self, method: str, path: str, fields: Fields) -> bytes | None:
        """The body that a server would send, or None. `fields` are the query's or the body's."""
        with suppress(RespoolError, ValidationError, safe_json.BadJson):
            body = self._loop.run(self._route(method, path, fields)) if self._is_tidy else None
            return body.model_dump_json().encode() if isinstance(body, BaseModel) else body
        return None

    @cached_property
    def _is_tidy(self) -> bool:
        """Nobody else can leave anything behind while the folder is locked, so it is asked once."""

        async def look() -> bool:
            return not await self._db.read(has_leftovers)

        return self._loop.run(look())

    async def _route(self, method: str, path: str, fields: Fields) -> BaseModel | bytes | None:
        named = _SESSION_PATH.match(path)
        uid = session_uid(named[1]) if named else ""
        match method, _SESSION_PATH.sub("/api/sessions/ID", path):
            case "GET", "/api/sessions":
                return await self._sessions(fields)
            case "GET", "/api/sessions/ID":
                return await self._session(uid)
            case "GET", "/api/sessions/ID/checkpoints":
                return await self._checkpoints(uid, fields)
            case "POST", "/api/sessions/ID/rewind" if fields.get("dry_run") and "input" not in fields:
                return await self._preview(uid, **fields)
            case "POST", "/api/workspaces/relocate" if "from" not in fields:
                return await self._nothing_moved(str(fields["path"]))
            case "GET", "/api/usage":
                return await self._usage(fields)
            case "POST", "/api/imports/bookmarks":
                return await self._bookmarks(fields)
            case "POST", "/api/imports" if fields["workspace"] is None and not self._settings.webhooks:
                return await self._import(fields)
            case "POST", "/api/imports/sessions" if not self._settings.webhooks:
                return await self._import_sessions(fields)
        return None

    async def _sessions(self, fields: Fields) -> BaseModel:
        from respool.views.sessions import SessionsQuery, session_list

        return await session_list(self._db, self._settings, SessionsQuery.model_validate(fields))

    async def _session(self, uid: str) -> BaseModel:
        from respool.sessions.manage.finding import get_session
        from respool.views.sessions import session_json

        return session_json(self._settings, await get_session(self._db, uid))

    async def _checkpoints(self, uid: str, fields: Fields) -> BaseModel:
        from respool.views.checkpoints import CheckpointsQuery, checkpoint_list

        return await checkpoint_list(self._db, uid, CheckpointsQuery.model_validate(fields))

    async def _preview(self, uid: str, checkpoint_id: str, **options: Any) -> BaseModel:
        """Nothing runs, so there is nothing to lock or to stop. Any folder may be a workspace."""
        from respool.sessions.core.sandboxes import Sandboxes
        from respool.sessions.core.workspaces import Workspaces
        from respool.sessions.rewind.planner import Planner, RewindRequest
        from respool.views.rewind import rewind_result
        from respool.workspace.snapshots import Snapshots

        settings = self._settings.model_copy(update={"workspace_roots": [Path("/")]})
        snapshots = Snapshots(self._db, settings)
        workspaces = Workspaces(settings, snapshots, read_last_end(settings.data), Sandboxes(settings))
        request = RewindRequest(checkpoint_number(checkpoint_id), **options)

        async def preview() -> BaseModel:
            planner = await Planner.of(self._db, workspaces, uid, request)
            await planner.open_folder()
            return rewind_result(await planner.preview(await planner.plan(commands=())))

        try:
            return await uninterrupted(preview())  # a task of its own, whose end lets go of what it stored
        finally:
            await snapshots.close()

    async def _nothing_moved(self, path: str) -> BaseModel | None:
        from respool.sessions.manage.finding import former_paths
        from respool.views.sessions import RelocateResult

        return None if await former_paths(self._db, path) else RelocateResult(data=[], schedules=[])

    async def _bookmarks(self, fields: Fields) -> bytes:
        from respool.views.imports import bookmarks_json

        return orjson.dumps(await bookmarks_json(self._db, fields["files"]))

    async def _import(self, fields: Fields) -> bytes | None:
        """This and the next are the calls that write. Making one twice adds nothing."""
        from respool.sessions.transfer.importing import import_batch, is_any_recorded
        from respool.transcripts.records import BATCH
        from respool.views.imports import imported_json

        batch = BATCH.validate_python(self._as_received(fields))
        if await is_any_recorded(self._db, [batch]):  # that needs its follower
            return None
        return orjson.dumps(imported_json(await import_batch(self._db, self._settings, batch, None)))

    async def _import_sessions(self, fields: Fields) -> bytes | None:
        from respool.sessions.transfer.importing import import_sessions, is_any_recorded
        from respool.transcripts.records import SHORT_SESSIONS
        from respool.views.imports import sessions_json

        batches = SHORT_SESSIONS.validate_python(self._as_received(fields)).sessions
        if await is_any_recorded(self._db, batches):
            return None
        return orjson.dumps(sessions_json(await import_sessions(self._db, self._settings, batches)))

    def _as_received(self, fields: Fields) -> object:
        body = orjson.dumps(fields)
        if len(body) > min(self._settings.max_body_bytes, _MAX_IMPORT_BYTES):
            raise InvalidRequest("The batch is for a server to judge.")
        return safe_json.loads(body)

    async def _usage(self, fields: Fields) -> bytes:
        from respool.views.usage import ReportQuery, report_text

        return await report_text(self._db, ReportQuery.model_validate(fields))
