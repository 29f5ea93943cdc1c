"""Importing files that are uploaded, as the page does, and what becomes of an import that was deleted."""

import base64
import tempfile

import pytest

from tests.support.helpers import eventually
from tests.support.native import Session, error_of
from tests.transcripts.keeping import FIXTURES, unpack
from tests.transcripts.support import chat, save, sessions_in, texts

UPLOADS = "/api/imports/uploads"


@pytest.fixture(autouse=True)
def spool(tmp_path, monkeypatch):
    """Where the server keeps what is uploaded."""
    (tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spool"))
    return tmp_path / "spool"


def piece(path, data=b"", offset=0):
    return {"path": path, "offset": offset, "data": base64.b64encode(data).decode()}


def upload(server, folder, **options):
    path = f"{UPLOADS}/{server.do(UPLOADS)['id']}"
    for file in filter(lambda each: each.is_file(), folder.rglob("*")):
        name, data = str(file.relative_to(folder.parent)), file.read_bytes()
        server.do(f"{path}/files", pieces=[piece(name, data[:99]), piece(name, data[99:], len(data[:99]))])
    server.do(f"{path}/start", **options)
    report = eventually(lambda: server.get(path).get("report"))
    assert server.get(path)["error"] is None
    return report


def test_an_upload_of_each_format_is_what_the_command_imports(server, bring, tmp_path, spool):
    for fixture in FIXTURES.iterdir():
        unpack(fixture.stem, tmp_path / "all" / fixture.stem)
    report = upload(server, tmp_path / "all")
    agents = {"claude", "codex", "hermes", "openclaw", "opencode", "pi"}
    assert {each["source"] for each in report["sessions"]} == agents
    assert {each["agent"] for each in server.get("/api/usage", group_by="agent")["groups"]} == agents
    assert list(spool.iterdir()) == []
    again = bring(tmp_path / "all")
    assert (again["entries"], again["calls"], again["files"]) == (0, 0, report["files"])
    assert {each["id"] for each in again["sessions"]} == {each["id"] for each in report["sessions"]}


def test_an_uploaded_export_brings_its_snapshots(session, server, folder, tmp_path):
    (folder / "a").write_text("a")
    session.say("hello")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_bytes(server.http.get(f"{session.path}/export?snapshots=true").content)
    server.http.delete(session.path)
    [made] = upload(server, tmp_path / "in", workspace=str(folder))["sessions"]
    assert (made["workspace"], made["snapshots"] > 0) == (str(folder), True)
    server.http.delete(Session(server, made).path)
    report = upload(server, tmp_path / "in")
    assert (report["sessions"], len(report["deleted"])) == ([], 1)


def test_an_upload_stays_in_its_folder_and_goes_when_it_is_dropped(server, tmp_path, spool):
    path = f"{UPLOADS}/{server.do(UPLOADS)['id']}"
    server.do(f"{path}/files", pieces=[piece("a", b"1")])
    names = ["../out", str(tmp_path / "out"), "a/b", "a", "b//c", "x" * 300]
    for bad in [*map(piece, names), piece("a", b"2", 5)]:
        assert error_of(server.http.post(f"{path}/files", json={"pieces": [bad]})) == (400, "invalid_upload")
    assert [each.name for each in spool.glob("*/*")] == ["a"]
    server.http.delete(path)
    eventually(lambda: not list(spool.iterdir()))
    assert error_of(server.http.get(path)) == (404, "import_not_found")


def test_a_deleted_import_stays_deleted_unless_it_is_asked_for(server, bring, cli, tmp_path):
    file = save(tmp_path / "in/a.jsonl", chat("a"))
    save(tmp_path / "in/b.jsonl", chat("b"))
    gone, kept = sessions_in(server, bring(file.parent))
    total = server.usage()
    server.http.delete(gone.path)
    report = bring(file.parent)
    assert report["deleted"] == [{"source": "pi", "title": "a asks 0"}]
    assert [each["id"] for each in server.get("/api/sessions")["data"]] == [kept.id]
    assert "--restore-deleted brings back:\n  a asks 0" in cli("import", file).out
    assert server.usage() == total
    [back] = sessions_in(server, bring(file, "--restore-deleted"))
    assert (texts(back), server.usage()) == (["a asks 0", "answer 0"], total)
    assert bring(file)["deleted"] == []
