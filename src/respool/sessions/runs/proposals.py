"""What a call that waits for approval would do to files, and the `plan` that binds an answer to that."""

import asyncio
import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from respool.history.approvals import Approval
from respool.history.sessions import BUILTIN, Session
from respool.processes.sandbox.policy import Access, Sandbox, View
from respool.safe_json import parse_object
from respool.sessions.core import plans
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.text import clean
from respool.tools.documents import Document
from respool.tools.files import FileRefused, load, locate_in
from respool.tools.intents import Intent, intents_of, path_for
from respool.workspace import trees
from respool.workspace.blocking_store import load as load_snapshot
from respool.workspace.patches import (
    MAX_FILE_BYTES,
    MAX_FILE_STEPS,
    MAX_TOTAL_BYTES,
    MAX_TOTAL_STEPS,
    Matcher,
)

# The plan that a node gives for files which it cannot see. It binds nothing.
UNSEEN = "unseen"

_SECRET = "may hold secrets, so its content is not shown"
_HIDDEN = "is hidden by the sandbox"
_TOO_LARGE = "is too large to show"


@dataclass(frozen=True, slots=True)
class FileChange:
    """What would become of one file. `patch` is the hunks of a diff, and `note` says what they cannot."""

    path: str
    status: Literal["added", "modified", "deleted"]
    patch: str | None
    note: str | None = None
    is_secret: bool = False


@dataclass(frozen=True, slots=True)
class Preview:
    """A pending approval, with its changes to the files as they are now."""

    approval: Approval
    plan: str
    files: list[FileChange]


@dataclass(frozen=True, slots=True)
class FileState:
    """What a path leads to at one moment. `obstacle` says why the content of what is there was not read."""

    real: Path
    identity: str = "missing"
    content: bytes | None = None
    obstacle: str | None = None

    @property
    def exists(self) -> bool:
        return self.identity != "missing"


Sight = dict[str, FileState]  # by the name that the call uses


@dataclass(frozen=True, slots=True)
class Proposal:
    """The files that one call would change. All of its methods block."""

    call_id: str
    intents: list[Intent]
    folder: Path
    data: Path
    key: bytes = field(repr=False)
    sandbox: Sandbox | None

    @classmethod
    async def of(cls, db: Database, workspaces: Workspaces, session: Session, approval: Approval) -> Self:
        intents = await asyncio.to_thread(_intents, session, approval)
        key = await plans.key_of(db)
        sandbox = await workspaces.sandboxes.of(db, session) if intents else None
        folder = Path(session.workspace or "")
        return cls(approval.call_id, intents, folder, workspaces.settings.data, key, sandbox)

    def look(self) -> Sight:
        sight: Sight = {}
        room = MAX_TOTAL_BYTES
        view = self.sandbox.view(os.environ) if self.sandbox else None
        for intent in self.intents:
            for name in filter(None, (intent.path, intent.move_to)):
                sight[name] = self._state(name, min(room, MAX_FILE_BYTES), view)
                room -= len(sight[name].content or b"")
        return sight

    def plan(self, sight: Sight) -> str:
        facts = ["approval", self.call_id, *((str(state.real), state.identity) for state in sight.values())]
        return plans.digest(self.key, facts)

    def _state(self, name: str, max_bytes: int, view: View | None) -> FileState:
        real = Path(os.path.realpath(self.folder / name))
        if view and view.access(real) is Access.NONE:
            # Neither whether it exists nor where a link leads is told.
            return FileState(Path(os.path.normpath(self.folder / name)), obstacle=_HIDDEN)
        try:
            status = real.lstat()
        except OSError:
            status = None
        stamp = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}" if status else "missing"
        try:
            real = locate_in(self.folder, self.data, name)
            if status is None:
                return FileState(real)
            if status.st_size > max_bytes:
                raise FileRefused(_TOO_LARGE)
            content = load(real)
        except FileRefused as error:
            return FileState(real, stamp, obstacle=str(error))
        except OSError as error:
            return FileState(real, stamp, obstacle=f"cannot be read: {error.strerror}")
        return FileState(real, hashlib.sha256(content).hexdigest(), content)


async def preview(db: Database, workspaces: Workspaces, session: Session, approval: Approval) -> Preview:
    proposal = await Proposal.of(db, workspaces, session, approval)
    if not proposal.intents:
        return Preview(approval, proposal.plan({}), [])
    if session.node != db.node:
        names = [_shown(proposal, intent.path) for intent in proposal.intents]
        unseen = [FileChange(name, "modified", None, f"{name} is on another node.") for name in names]
        return Preview(approval, UNSEEN, unseen)
    await workspaces.require_allowed(db.caller, session)
    sight = await asyncio.to_thread(proposal.look)
    secret = await _secret_among(db, workspaces, session, sight)
    files = await asyncio.to_thread(_changes, proposal, sight, secret)
    return Preview(approval, proposal.plan(sight), files)


def _intents(session: Session, approval: Approval) -> list[Intent]:
    folder = session.workspace
    if not folder or approval.kind != "tool":
        return []
    intents = intents_of(approval.tool, parse_object(clean(approval.arguments)) or {})

    def meant(name: str) -> str:
        return clean(name if session.agent == BUILTIN else path_for(session.agent, folder, name))

    return [
        replace(each, path=meant(each.path), move_to=each.move_to and meant(each.move_to)) for each in intents
    ]


async def _secret_among(db: Database, workspaces: Workspaces, session: Session, sight: Sight) -> set[Path]:
    """The files that are ignored. Of one that no snapshot holds that is not known, so it counts too."""
    paths = {state.real for state in sight.values() if state.content}
    if not paths:
        return set()
    snapshot = await workspaces.snapshot(db, session)
    folder = await asyncio.to_thread(os.path.realpath, session.workspace or "")

    def is_open(tx: Transaction, path: Path) -> bool:
        node = trees.at_path(tx, load_snapshot(tx, snapshot.id)[1], path.relative_to(folder).as_posix())
        return node is not None and bool(node.hash) and not node.is_secret

    return await db.read(lambda tx: {path for path in paths if not is_open(tx, path)})


@dataclass(slots=True)
class _Rehearsal:
    """One file while a call's changes are tried out in memory. With an `obstacle`, `content` is not known."""

    name: str
    before: FileState
    content: bytes | None
    obstacle: str | None
    is_deleted: bool = False


def _changes(proposal: Proposal, sight: Sight, secret: set[Path]) -> list[FileChange]:
    files: dict[Path, _Rehearsal] = {}
    for name, state in sight.items():
        obstacle = _SECRET if state.real in secret else state.obstacle
        files.setdefault(state.real, _Rehearsal(name, state, state.content, obstacle))
    for intent in proposal.intents:
        source = files[sight[intent.path].real]
        _rehearse(intent, source, files[sight[intent.move_to].real] if intent.move_to else source)
    steps = min(MAX_FILE_STEPS, MAX_TOTAL_STEPS // len(files))
    return [_change(proposal, file, steps) for file in files.values()]


def _rehearse(intent: Intent, source: _Rehearsal, target: _Rehearsal) -> None:
    """Nothing is tried on a secret file, since whether an edit fits would tell of its content."""
    source.is_deleted = intent.deletes or target is not source
    if source.obstacle:
        target.obstacle = target.obstacle or source.obstacle
        return
    try:
        content = intent.compose(source.content)
    except FileRefused as error:
        source.obstacle = str(error)
        target.obstacle = target.obstacle or f"takes the place of a file that {error}"
        return
    source.content = None
    target.content = content


def _change(proposal: Proposal, file: _Rehearsal, steps: int) -> FileChange:
    name, real = _shown(proposal, file.name), _shown(proposal, str(file.before.real))
    status: Literal["added", "modified", "deleted"] = "modified" if file.before.exists else "added"
    notes = [] if name == real else [f"{name} leads to {real} through a link."]
    patch = None
    try:
        old, new = _texts(file)
    except FileRefused as error:
        notes.append(f"{name} {error}.")
    else:
        patch = clean("".join(Matcher(old, new, steps).hunks()))
        if old and new and ("\r\n" in old) != ("\r\n" in new):
            notes.append("Its line ends change.")
        if file.content == file.before.content:
            notes.append("It stays as it is.")
    if file.is_deleted:
        status = "deleted"
    return FileChange(name, status, patch, " ".join(notes) or None, file.obstacle == _SECRET)


def _texts(file: _Rehearsal) -> tuple[str, str]:
    if file.obstacle:
        raise FileRefused(file.obstacle)
    if len(file.content or b"") > MAX_FILE_BYTES:
        raise FileRefused(_TOO_LARGE)
    return Document.decode(file.before.content or b"").text, Document.decode(file.content or b"").text


def _shown(proposal: Proposal, name: str) -> str:
    """A path as the user knows it: relative to the workspace, if it is in there."""
    path = Path(os.path.normpath(proposal.folder / name))
    return clean(str(path.relative_to(proposal.folder) if path.is_relative_to(proposal.folder) else path))
