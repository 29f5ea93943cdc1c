"""Writes a snapshot into a folder of its own."""

from pathlib import Path

from respool.config.settings import Settings
from respool.errors import Conflict
from respool.store.tables.snapshots import Gone
from respool.workspace import compare
from respool.workspace.blocking_store import BlockingStore
from respool.workspace.changes import Move, inverse, shown
from respool.workspace.disk import open_disk
from respool.workspace.preflight import refusal
from respool.workspace.restore import Restore


def export(store: BlockingStore, settings: Settings, snapshot_id: int, folder: Path) -> None:
    """If it fails, the folder is left empty."""
    delta = store.read(lambda tx: compare.between(tx, None, snapshot_id))
    moves = [Move(*change) for change in delta.changes]
    _make_empty(folder)
    with open_disk(folder, settings) as disk:
        try:
            # Like a checkout, a copy is not worth a wait for the disk after every file.
            if taken := Restore(disk, store.blob, is_durable=False).run(moves):
                raise refusal(taken[0], "its name is taken", "path_blocked")
        except (Conflict, Gone):
            Restore(disk, store.blob, is_durable=False).run(inverse(moves))
            raise


def _make_empty(folder: Path) -> None:
    name = shown(str(folder))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Conflict(f"{name} is not empty. Choose a new or empty folder.", code="folder_not_empty")
    except OSError as error:
        raise Conflict(f"Cannot make the folder {name}: {error.strerror}.", code="path_unwritable") from error
