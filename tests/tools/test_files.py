import asyncio
import codecs
import errno
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from respool.tools.base import ToolError
from tests.processes.support import soon
from tests.support.helpers import png
from tests.tools.support import text_of

pytestmark = pytest.mark.anyio

EVERY_TOOL = {"read": {}, "write": {"content": "new"}, "edit": {"old": "old", "new": "new"}}


async def refused_by_all(call, path, message):
    for tool, arguments in EVERY_TOOL.items():
        with pytest.raises(ToolError, match=message):
            await call(tool, path=str(path), **arguments)


async def test_a_change_is_announced_with_its_real_path_before_it_is_made(call, workspace, announced):
    file = workspace / "a/b/c.txt"
    assert await call("write", path="a/b/c.txt", content="één") == "Wrote 5 bytes to a/b/c.txt."
    (workspace / "link").symlink_to(file)
    await call("edit", path="link", old="n", new="ns")
    assert announced == [(file, None), (file, "één".encode())]
    assert await call("read", path=str(file)) == "ééns"
    assert (workspace / "link").is_symlink()


async def test_reading_goes_by_pages(call, workspace):
    (workspace / "f").write_text("a\nb\u2028b\nc\nd")
    assert await call("read", path="f", offset=2, limit=2.0) == (
        "b\u2028b\nc\n\n[Lines 2 to 3 of 4. Use `offset` 4 for more.]"
    )
    assert await call("read", path="f", offset=4, limit=10**19) == "d"
    with pytest.raises(ToolError, match="ends at line 4"):
        await call("read", path="f", offset=5)
    (workspace / "f").write_text("x" * 2_000_000 + "\nnext")
    text = await call("read", path="f")
    assert len(text) < 300_000
    assert "characters left out" in text


async def test_images_and_folders_can_be_read(call, workspace):
    (workspace / "picture").write_bytes(png(4, 3))
    (workspace / "empty").touch()
    await call("read", path="picture")
    [image] = call.output.parts()
    assert (image.pixels, image.media_type) == ((4, 3), "image/png")
    assert await call("read", path=".") == "data/\nempty\npicture\n"
    assert await call("read", path="empty") == "(empty file)"


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
async def test_a_file_name_that_is_not_utf8_is_listed_as_clean_text(call, workspace):
    (workspace / os.fsdecode(b"caf\xe9")).touch()
    assert await call("read", path=".") == "caf�\ndata/\n"


async def test_what_cannot_be_read_says_why(call, workspace):
    (workspace / "broken.png").write_bytes(png()[:30])
    with (workspace / "huge").open("wb") as file:
        file.truncate(2**32)
    for path, message in [("broken.png", "binary"), ("huge", "larger than"), ("gone", "gone: No such file")]:
        with pytest.raises(ToolError, match=message):
            await call("read", path=path)
    await refused_by_all(call, "x" * 1000, "too long")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
async def test_an_edit_keeps_the_way_a_file_was_saved(call, workspace, mark, encoding, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(encoding)

    file = workspace / "f"
    file.write_bytes(saved("é\none\ntwo\nend"))
    file.chmod(0o751)
    assert await call("read", path="f") == "é\none\ntwo\nend"
    await call("edit", path="f", old="one\ntwo\n", new="1\n\\2\n")
    await call("edit", path="f", old="end", new="3\nend")
    assert file.read_bytes() == saved("é\n1\n\\2\n3\nend")
    assert file.stat().st_mode & 0o777 == 0o751


async def test_an_edit_leaves_mixed_line_ends_and_foreign_bytes_alone(call, workspace):
    (workspace / "f").write_bytes(b"caf\xe9 x\r\nx\nend\r\n")
    assert await call("edit", path="f", old="x", new="y\nz", all=True) == "Replaced 2 places in f."
    assert (workspace / "f").read_bytes() == b"caf\xe9 y\r\nz\r\ny\nz\nend\r\n"


@pytest.mark.parametrize(
    ("old", "message"), [("b", "does not hold"), ("x", "2 times"), ("aa", "overlap"), ("new", "the same")]
)
async def test_an_edit_that_is_not_clear_changes_nothing(call, workspace, announced, old, message):
    (workspace / "f").write_text("x x aaa")
    with pytest.raises(ToolError, match=message):
        await call("edit", path="f", old=old, new="new")
    assert ((workspace / "f").read_text(), announced) == ("x x aaa", [])


async def test_edits_at_once_all_take_effect(call, workspace):
    (workspace / "f").write_text("abcdefgh")
    await asyncio.gather(*(call("edit", path="f", old=old, new=old.upper()) for old in "abcdefgh"))
    assert (workspace / "f").read_text() == "ABCDEFGH"


async def test_no_path_leads_out_of_the_workspace(call, workspace, tmp_path, announced):
    outside = tmp_path / "workspace2"
    outside.mkdir()
    (outside / "f").write_text("old")
    for name, target in {"file": outside / "f", "folder": outside, "dangling": outside / "new"}.items():
        (workspace / name).symlink_to(target)
    (workspace / "loop").symlink_to("loop")
    for path in [outside / "f", "../workspace2/f", "file", "folder/f", "dangling", "new/../folder/f"]:
        await refused_by_all(call, path, "outside the workspace")
    await refused_by_all(call, "loop/../folder/f", "loop of|outside")
    assert ([path.read_text() for path in outside.iterdir()], announced) == (["old"], [])


async def test_the_database_keeps_its_locks_whatever_path_names_it(call, workspace):
    database = workspace / "data/respool.db"
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("begin exclusive")
        (workspace / "soft").symlink_to(database)
        (workspace / "hard").hardlink_to(database)
        for path in ["data", "data/respool.db", "data/new/file", "soft", "hard"]:
            await refused_by_all(call, path, "data folder")
        rival = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('begin exclusive')"
        ran = await asyncio.to_thread(
            subprocess.run, [sys.executable, "-c", rival, database], capture_output=True
        )
        assert b"database is locked" in ran.stderr


async def test_a_fifo_is_refused_at_once(call, workspace):
    os.mkfifo(workspace / "fifo")
    await refused_by_all(call, "fifo", "not a file")


async def test_a_full_disk_leaves_the_old_file_and_no_draft(call, workspace, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (workspace / "f").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space left"):
        await call("write", path="f", content="new")
    assert (workspace / "f").read_text() == "old"
    assert {path.name for path in workspace.iterdir()} == {"data", "f"}


async def test_a_write_that_has_begun_is_finished_before_a_cancellation_is_passed_on(
    call, workspace, monkeypatch
):
    began, may_finish = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: (began.set(), may_finish.wait(20)))
    writing = asyncio.create_task(call("write", path="f", content="whole"))
    await soon(began.is_set)
    writing.cancel()
    await asyncio.wait([writing], timeout=0.05)
    assert not writing.done()
    may_finish.set()
    with pytest.raises(asyncio.CancelledError):
        await writing
    assert ((workspace / "f").read_text(), text_of(call.output)) == ("whole", "Wrote 5 bytes to f.")
