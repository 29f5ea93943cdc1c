"""Importing files that a browser uploads. They wait in a private temporary folder, which goes when they are read."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from respool.errors import Conflict, InvalidRequest, NotFound, Overloaded, RespoolError
from respool.history.ids import new_uid
from respool.sessions.core.workspaces import FIRST_ROOT
from respool.tasks import BackgroundTasks, Bell, uninterrupted
from respool.text import one_line, readable_size
from respool.transcripts import discovery
from respool.transcripts.importer import Importer
from respool.transcripts.report import ImportReport
from respool.transcripts.sending import ImportOptions, Refused, Sender

MAX_BYTES = 4 * 10**9
MAX_FILES = 50_000
MAX_DEPTH = 32
MAX_UPLOADS = 4
IDLE_SECONDS = 300

# Stores one batch of the importer's, given the route that the command would send it to.
Store = Callable[[str, dict[str, Any]], Coroutine[None, None, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class Piece:
    """Some bytes of a file. `path` has slashes, and starts with the name of what the user picked."""

    path: str
    offset: int
    data: bytes


class _Stopped(Exception):
    """Ends the importer's thread."""


class Upload:
    """One import from a browser. Its `report` is whole, and its files are gone, once it `is_done`."""

    def __init__(self, folder: Path) -> None:
        self.id = new_uid()
        self.folder = folder
        self.size = 0
        self.read_bytes = 0
        self.report = ImportReport()
        self.error: RespoolError | None = None
        self.has_started = False
        self.is_done = False
        self.used = Bell()
        self.stopping = threading.Event()
        self.lock = asyncio.Lock()
        self._sizes: dict[str, int] = {}

    async def add(self, pieces: Sequence[Piece]) -> None:
        if self.has_started:
            raise Conflict("This import has started, and takes no more files.", code="import_started")
        async with self.lock:
            await uninterrupted(asyncio.to_thread(self._write, pieces))

    async def run(self, store: Store, options: ImportOptions) -> None:
        loop = asyncio.get_running_loop()

        def send(route: str, body: dict[str, Any]) -> dict[str, Any]:
            self._check_stop()
            try:
                return asyncio.run_coroutine_threadsafe(store(route, body), loop).result()
            except RespoolError as error:
                if error.status in (400, 413):
                    raise Refused(error.message) from None
                raise

        async with self.lock:
            importer = Importer(Sender(send, lambda: FIRST_ROOT, options, self.report), self._advance)
            reading = asyncio.ensure_future(asyncio.to_thread(self._read, importer))
            try:
                await asyncio.shield(reading)
            except asyncio.CancelledError:
                self.stopping.set()
                await uninterrupted(reading)
                raise

    def _write(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            self._check(piece)
            path = self.folder / piece.path
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab" if piece.offset else "xb") as file:
                    file.write(piece.data)
            except OSError as error:
                raise _refused(piece, f"the server cannot keep it: {error.strerror}") from None
            self._sizes[piece.path] = piece.offset + len(piece.data)
            self.size += len(piece.data)

    def _check(self, piece: Piece) -> None:
        names = piece.path.split("/")
        if self.stopping.is_set():
            raise _gone()
        if len(names) > MAX_DEPTH or {"", ".", ".."} & set(names):
            raise _refused(piece, f"its path must be made of plain names, at most {MAX_DEPTH} of them")
        if piece.offset != self._sizes.get(piece.path, 0):
            raise _refused(piece, "it was given twice, or a piece of it is missing")
        if self.size + len(piece.data) > MAX_BYTES or (not piece.offset and len(self._sizes) >= MAX_FILES):
            raise _refused(piece, f"one import takes {MAX_FILES:,} files and {readable_size(MAX_BYTES)}")

    def _read(self, importer: Importer) -> None:
        try:
            for name, size in sorted(self._sizes.items()):
                path, before = self.folder / name, self.read_bytes
                self._check_stop()
                if not discovery.is_side_file(path):
                    importer.import_file(path, self.folder)
                elif "/" not in name:
                    importer.skip_side_file(path)
                self.read_bytes = before + size
        except RespoolError as error:
            self.error = error
        except _Stopped:
            self.error = Conflict("The import was stopped.", code="import_stopped")
        else:
            self.error = None
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
            self.is_done = True

    def _advance(self, size: int) -> None:
        self._check_stop()
        self.read_bytes += size

    def _check_stop(self) -> None:
        if self.stopping.is_set():
            raise _Stopped


class Uploads:
    """The uploads that this server holds. One that nobody asks about for a while is dropped."""

    def __init__(self, tasks: BackgroundTasks) -> None:
        self._tasks = tasks
        self._open: dict[str, Upload] = {}
        self._opening = asyncio.Lock()
        # Reading takes a core and a thread for long, so imports take turns.
        self._reading = asyncio.Lock()

    async def open(self) -> Upload:
        async with self._opening:
            if sum(not each.is_done for each in self._open.values()) >= MAX_UPLOADS:
                raise Overloaded("Other imports are under way. Try again in a while.", code="import_busy")
            upload = Upload(Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="respool-import-")))
            self._open[upload.id] = upload
        self._tasks.start(self._keep(upload))
        return upload

    def named(self, upload_id: str) -> Upload:
        upload = self._open.get(upload_id)
        if upload is None:
            raise _gone()
        upload.used.ring()
        return upload

    def start(self, upload: Upload, store: Store, options: ImportOptions) -> None:
        """Asking twice changes nothing."""
        if not upload.has_started:
            upload.has_started = True
            # This stands if the importer ends with an exception that nobody expected.
            upload.error = RespoolError("Respool hit a fault of its own. The server's log has the details.")
            self._tasks.start(self._run(upload, store, options))

    def drop(self, upload: Upload) -> None:
        """Stop it and remove its files. What it has imported stays."""
        self._open.pop(upload.id, None)
        upload.stopping.set()
        upload.used.ring()

    async def _run(self, upload: Upload, store: Store, options: ImportOptions) -> None:
        async with self._reading:
            await upload.run(store, options)

    async def _keep(self, upload: Upload) -> None:
        try:
            while not upload.stopping.is_set():
                was_used = await upload.used.wait(IDLE_SECONDS)
                is_reading = upload.has_started and not upload.is_done
                if not (was_used or is_reading):
                    break
        finally:
            self.drop(upload)
            async with upload.lock:
                await asyncio.to_thread(shutil.rmtree, upload.folder, ignore_errors=True)


def _refused(piece: Piece, cause: str) -> InvalidRequest:
    return InvalidRequest(f"{one_line(piece.path, 200)} cannot be uploaded: {cause}.", code="invalid_upload")


def _gone() -> NotFound:
    return NotFound("The server no longer has this import. Start it again.", code="import_not_found")
