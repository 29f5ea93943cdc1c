import sqlite3
from contextlib import closing

import pytest

from respool.errors import SetupError
from respool.store.migrations.migrate import bundled_scripts
from respool.store.sqlite import database as sqlite
from respool.store.sqlite.database import SqliteDatabase

pytestmark = pytest.mark.sqlite_only

NEXT = (
    "ALTER TABLE sessions ADD COLUMN colour TEXT; -- a comment; and more\nUPDATE sessions SET colour = 'red';"
)


def open_with(path, monkeypatch, *more_scripts):
    monkeypatch.setattr(sqlite, "bundled_scripts", lambda: [*bundled_scripts(), *more_scripts])
    SqliteDatabase(path).close()


def test_a_later_migration_runs_once_and_keeps_the_data(server, monkeypatch):
    server.ask("hi")
    server.stop()
    for _ in range(2):
        open_with(server.data / "respool.db", monkeypatch, NEXT)
    assert server.rows("SELECT title, colour FROM sessions") == [("hi", "red")]


def test_a_migration_that_fails_changes_nothing(tmp_path, monkeypatch):
    open_with(tmp_path / "db", monkeypatch)
    with pytest.raises(SetupError):
        open_with(tmp_path / "db", monkeypatch, NEXT + "NOT SQL;")
    with closing(sqlite3.connect(tmp_path / "db")) as raw:
        assert (
            "colour" not in raw.execute("SELECT sql FROM sqlite_master WHERE name = 'sessions'").fetchone()[0]
        )


def test_a_newer_format_is_refused_by_name(tmp_path, monkeypatch):
    open_with(tmp_path / "db", monkeypatch, NEXT)
    newer = len(bundled_scripts()) + 1
    with pytest.raises(
        SetupError, match=rf"format {newer}, written by Respool .* reads up to format {newer - 1}\. Upgrade"
    ):
        open_with(tmp_path / "db", monkeypatch)


def test_space_can_be_given_back_to_the_file_system(server):
    assert server.rows("PRAGMA auto_vacuum") == [(2,)]
