"""A database whose files have lost data is refused unchanged, and can be recovered. A sound one is never refused."""

import lzma
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from respool.errors import SetupError
from respool.store.background import start_server
from tests.scripted import Provider
from tests.support.commands import Commands
from tests.support.forking import ForkedServer
from tests.support.server import clean_environment

pytestmark = pytest.mark.sqlite_only

PAGE = 4096
TURNS = 8
RELEASED = Path(__file__).parents[1] / "compatibility/formats/6/respool.db.xz"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """One history as `crashed` and `stopped` folders, and a `backup` from after its second turn."""
    root = tmp_path_factory.mktemp("kept")
    with (
        Provider() as provider,
        ForkedServer(root / "crashed", "--upstream", provider.url, "--model", "scripted") as server,
    ):
        for turn in range(TURNS):
            server.ask(f"turn {turn} {os.urandom(4000).hex()}")
            if turn == 1:
                Commands(server.data)("backup", root / "backup")
    shutil.copytree(root / "crashed", root / "stopped")
    Commands(root / "stopped")("sessions")
    return root


@pytest.fixture
def copy_of(kept, tmp_path):
    return lambda name: shutil.copytree(kept / name, tmp_path / "data")


def cut(name, size):
    return lambda data: os.truncate(data / name, size((data / name).stat().st_size))


def remove(*names):
    return lambda data: [(data / name).unlink() for name in names]


def checkpoint_and_halve_log(data):
    """As when the server died after a checkpoint, and before the log started over."""
    log = (data / "respool.db-wal").read_bytes()
    with closing(sqlite3.connect(data / "respool.db")) as database:
        database.execute("PRAGMA wal_checkpoint")
    (data / "respool.db-wal").write_bytes(log[: len(log) // 2])


def put_backup_beside_log(data):
    shutil.copy(data.parent / "backup/respool.db", data)


# The folder, its damage, and the fewest and most sessions that are left.
DAMAGE = {
    "empty": ("stopped", cut("respool.db", lambda size: 0), 0, 0),
    "empty beside its log": ("crashed", cut("respool.db", lambda size: 0), 0, 0),
    "gone": ("stopped", remove("respool.db"), 0, 0),
    "cut in its header": ("stopped", cut("respool.db", lambda size: 50), 0, 0),
    "cut at a page": ("stopped", cut("respool.db", lambda size: size - 3 * PAGE), 1, TURNS),
    "cut in its last page": ("stopped", cut("respool.db", lambda size: size - 100), 1, TURNS),
    "cut beside its log": ("crashed", cut("respool.db", lambda size: size // 2 // PAGE * PAGE), 0, TURNS),
    "half a log": ("crashed", cut("respool.db-wal", lambda size: size // 2), 1, TURNS - 1),
    "a log without its last byte": ("crashed", cut("respool.db-wal", lambda size: size - 1), TURNS, TURNS),
    "no log": ("crashed", remove("respool.db-wal", "respool.db-shm"), 0, 0),
    "half a log after a checkpoint": ("crashed", checkpoint_and_halve_log, TURNS, TURNS),
    "a backup beside the old log": ("crashed", put_backup_beside_log, 2, 2),
}


def stored(folder):
    files = (folder / name for name in ("respool.db", "respool.db-wal"))
    return {file.name: file.read_bytes() for file in files if file.exists()}


def sessions(data):
    return len(Commands(data)("sessions", "--json").json["data"])


@pytest.mark.parametrize("name", DAMAGE)
def test_a_loss_is_refused_unchanged_and_what_is_left_can_be_used(name, kept, copy_of, serve, tmp_path):
    folder, damage, fewest, most = DAMAGE[name]
    data = copy_of(folder)
    (tmp_path / "backup").symlink_to(kept / "backup")
    damage(data)
    before, cli = stored(data), Commands(data)
    for command in (["doctor"], ["backup", tmp_path / "copy"], ["migrate", "--to", "postgresql:///none"]):
        assert "Data is missing" in cli(*command, status=1).err
    assert "Pass --yes" in cli("recover", status=1).err
    assert stored(data) == before

    cli("recover", "--yes", "--aside", tmp_path / "aside")
    assert stored(tmp_path / "aside") == before
    server = serve()
    assert fewest <= sessions(data) <= most
    assert server.ask("again")["status"] == "completed"
    assert cli("doctor", "--json").json["ok"]


def test_a_background_server_says_how_to_restore_a_backup_and_that_works(kept, copy_of, tmp_path):
    data = copy_of("crashed")
    DAMAGE["half a log"][1](data)
    with pytest.raises(SetupError, match="Data is missing") as refusal:
        start_server(data, None, clean_environment(tmp_path))
    advised = refusal.value.message.split("`")[1].replace("BACKUP_FOLDER", str(kept / "backup"))
    Commands(data)(*shlex.split(advised)[1:], "--yes")
    assert (sessions(data), Commands(data)("doctor", "--json").json["ok"]) == (2, True)


def test_a_backup_that_is_cut_short_is_not_restored(kept, copy_of, tmp_path):
    data, backup = copy_of("stopped"), shutil.copytree(kept / "backup", tmp_path / "backup")
    cut("respool.db", lambda size: size - 1)(backup)
    assert "has lost data too" in Commands(data)("recover", "--from", backup, "--yes", status=1).err
    assert sessions(data) == TURNS


def test_recovering_a_sound_folder_keeps_every_row(cli, tmp_path):
    def rows(folder):
        with closing(sqlite3.connect(folder / "respool.db")) as database:
            tables = {
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            kept = (name for name in tables - {"generation", "migrations"} if not name.startswith("search"))
            return {name: set(database.execute(f"SELECT * FROM {name}")) for name in kept}

    cli.data.mkdir()
    restore_released_file(None, cli.data)
    cli("sessions")
    cli("recover", "--yes", "--aside", tmp_path / "aside")
    assert rows(cli.data) == rows(tmp_path / "aside")


@pytest.mark.parametrize("command", ["rm respool.db", "truncate -s 8192 respool.db-wal"])
def test_doctor_finds_a_loss_under_a_running_server(server, cli, command):
    server.ask("hi")
    subprocess.run(command.split(), cwd=server.data, check=True)
    assert "respool recover" in cli("doctor", status=1).out


def restore_file(kept, data):
    shutil.copy(kept / "backup/respool.db", data)


def restore_file_that_was_served(kept, data):
    served = shutil.copytree(kept / "backup", data.parent / "served")
    Commands(served)("doctor")
    shutil.copy(served / "respool.db", data)


def restore_released_file(kept, data):
    (data / "respool.db").write_bytes(lzma.decompress(RELEASED.read_bytes()))


def tear_witness(kept, data):
    content = (data / "generation").read_bytes()
    (data / "generation").write_bytes(content[:8] + b"\x01" + content[9:])


def cut_off_checkpoint(kept, data):
    """The file ends within a page, and its header counts pages that only the log has."""
    old_size = (data / "respool.db").stat().st_size
    log = (data / "respool.db-wal").read_bytes()
    checkpoint_and_halve_log(data)
    (data / "respool.db-wal").write_bytes(log)
    os.truncate(data / "respool.db", old_size + 100)


def copy_log_before_witness(kept, data):
    cut("respool.db-wal", lambda size: size // 2)(data)
    os.utime(data / "respool.db-wal", (1, 1))


def die_in_first_start(kept, data):
    remove("generation")(data)
    cut("respool.db", lambda size: 0)(data)


@pytest.mark.parametrize(
    ("folder", "event"),
    [
        ("stopped", restore_file),
        ("stopped", restore_file_that_was_served),
        ("stopped", restore_released_file),
        ("stopped", die_in_first_start),
        ("crashed", tear_witness),
        ("crashed", cut_off_checkpoint),
        ("crashed", copy_log_before_witness),
    ],
)
def test_there_is_no_false_alarm_and_a_later_loss_is_still_found(kept, copy_of, folder, event):
    data = copy_of(folder)
    event(kept, data)
    assert Commands(data)("doctor", "--json").json["ok"]
    remove("respool.db")(data)
    assert "Data is missing" in Commands(data)("sessions", status=1).err
