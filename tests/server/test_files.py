"""`/v1/files` through both SDKs, and what becomes of a file's bytes."""

import os
from urllib.parse import unquote

import anthropic
import httpx2
import openai
import pytest

from respool.history.ids import now
from respool.store.tables import files
from tests.retention.support import MB, holds
from tests.support.helpers import eventually, png, user
from tests.support.native import error_of
from tests.support.server import TOKEN

PDF = b"%PDF-1.7 \xff\r\n--\r\n"


def upload(server, data=b"a heron", name="notes.txt", headers=None, **fields):
    return server.http.post("/v1/files", files={"file": (name, data)}, data=fields, headers=headers)


def uploaded(server, *arguments, **fields):
    reply = upload(server, *arguments, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["id"]


def ids_of(listing):
    return [each.id for each in listing]


def test_openais_sdk(server):
    sdk = server.sdk
    expiry = {"anchor": "created_at", "seconds": 3600}
    first = sdk.files.create(file=("reports/été.pdf", PDF), purpose="user_data", expires_after=expiry)
    assert (first.filename, first.bytes, first.expires_at) == ("été.pdf", len(PDF), first.created_at + 3600)
    assert sdk.files.retrieve(first.id) == sdk.files.wait_for_processing(first.id) == first
    assert sdk.files.content(first.id).read() == PDF
    others = ids_of(sdk.files.create(file=png(), purpose="vision") for _ in range(3))
    assert ids_of(sdk.files.list(limit=3, order="asc")) == [first.id, *others]
    assert ids_of(sdk.files.list(purpose="vision")) == others[::-1]
    # Each page begins after a file that is gone by then.
    assert [sdk.files.delete(each.id).deleted for each in sdk.files.list(limit=1)] == [True] * 4
    for call in (sdk.files.retrieve, sdk.files.content, sdk.files.delete):
        with pytest.raises(openai.NotFoundError, match=first.id):
            call(first.id)


@pytest.mark.parametrize("is_beta", [True, False])
def test_anthropics_sdk(server, is_beta):
    with anthropic.Anthropic(base_url=server.url, api_key=TOKEN, _strict_response_validation=True) as client:
        sdk = client.beta.files if is_beta else client.files
        first = sdk.upload(file=("a.bin", png(), "text/plain"), expires_in_seconds=7200)
        assert (first.mime_type, first.size_bytes) == ("image/png", len(png()))
        assert (first.expires_at - first.created_at).total_seconds() == 7200
        assert (sdk.retrieve_metadata(first.id), sdk.download(first.id).read()) == (first, png())
        others = [sdk.upload(file=(name, b"a,b")) for name in ("a.csv", "b")]
        assert [each.mime_type for each in others] == ["text/csv", "application/octet-stream"]
        newest_first = ids_of([first, *others])[::-1]
        assert ids_of(sdk.list(limit=2)) == newest_first
        assert ids_of(sdk.list(ids=[first.id, "file_other"])) == [first.id]
        assert ids_of(sdk.list(extra_query={"before_id": first.id})) == newest_first[:2]
        assert ids_of(sdk.list(extra_query={"after_id": others[0].id})) == [first.id]
        assert sdk.delete(first.id).type == "file_deleted"
        with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
            sdk.download(first.id)


def test_a_key_has_only_its_own_files(server, with_key, provider):
    owner, stranger = with_key(server, "owner"), with_key(server, "stranger")
    same = {"Idempotency-Key": "once"}
    theirs, mine = uploaded(owner, headers=same), uploaded(stranger, headers=same)
    listed = [ids_of(each.sdk.files.list()) for each in (owner, stranger, server)]
    assert listed == [[theirs], [mine], [mine, theirs]]
    assert stranger.get("/v1/files", **{"ids[]": theirs})["data"] == []
    for reply in (
        stranger.http.get(f"/v1/files/{theirs}"),
        stranger.http.get(f"/v1/files/{theirs}/content"),
        stranger.http.delete(f"/v1/files/{theirs}"),
        stranger.post(input=[user([{"type": "input_file", "file_id": theirs}])]),
    ):
        assert error_of(reply) == (404, "file_not_found")
    stranger.sdk.files.delete(mine)
    server.do("/api/gc")
    assert (owner.sdk.files.content(theirs).read(), provider.requests) == (b"a heron", [])


def test_an_idempotency_key_makes_one_file(server):
    same = {"Idempotency-Key": "once"}
    first = uploaded(server, headers=same)
    assert [uploaded(server, headers=same)] == ids_of(server.sdk.files.list()) == [first]
    assert error_of(upload(server, b"a stork", headers=same)) == (409, "idempotency_key_reused")


def test_bad_uploads_name_their_fault(serve):
    server = serve(max_body_bytes=5000)
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nsome'

    def post(**arguments):
        return server.http.post("/v1/files", **arguments)

    for reply, status, words in [
        (upload(server, b""), 400, "empty"),
        (upload(server, name="a" * 256), 400, "255"),
        (upload(server, purpose="fun"), 400, "`purpose`"),
        (upload(server, colour="red"), 400, "`colour`"),
        (upload(server, **{"expires_after[seconds]": "soon"}), 400, "`expires_after[seconds]`"),
        (upload(server, expires_in_seconds="0"), 400, "`expires_in_seconds`"),
        (upload(server, b"a" * 5000), 413, "max_body_bytes"),
        (post(files={"file": (None, b"text")}), 400, "`file` is required"),
        (post(files=[("file", b"a"), ("file", b"b")]), 400, "one file"),
        (post(content=head, headers=form), 400, "last boundary"),
        (post(content=b"nonsense", headers=form), 400, "multipart"),
        (post(content=head, headers={"Content-Type": "multipart/form-data"}), 400, "boundary"),
        (post(json={}), 415, "multipart/form-data"),
        (server.http.get("/v1/files", params={"after": "x"}), 400, "`after`"),
        (server.http.get("/v1/files/%00"), 404, "file_id"),
    ]:
        assert (reply.status_code, words in reply.json()["error"]["message"]) == (status, True), reply.text
    assert server.get("/v1/files")["data"] == []


def test_a_form_is_let_in_only_here_and_never_by_the_cookie(server):
    with httpx2.Client(base_url=server.url, trust_env=False, verify=False) as page:
        page.post("/web/sign-in", json={"token": TOKEN})
        assert error_of(page.post("/v1/files", files={"file": b"a"})) == (401, "invalid_api_key")
        assert page.get("/v1/files").json()["data"] == []
    for path in ("/v1/responses", "/api/sessions"):
        assert error_of(server.http.post(path, files={"file": b"a"})) == (415, "json_only")


def test_a_browser_never_renders_a_file(server):
    name = "a'; b=é\u2028.html"
    headers = server.http.get(f"/v1/files/{uploaded(server, b'<h1>Hi</h1>', name)}/content").headers
    kind, spelled = headers["content-disposition"].split("; filename*=UTF-8''")
    assert (kind, unquote(spelled), set(spelled) & set("'; ")) == ("attachment", name, set())
    assert (headers["content-type"], headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )


def test_bytes_stay_as_long_as_a_file_or_history_holds_them(server, provider):
    def kinds():
        sizes = server.get("/api/storage")["kinds"]
        return sizes["uploads"] // MB, sizes["attachments"] // MB

    sent, unsent = png(padding=MB), os.urandom(MB)
    file_ids = [uploaded(server, data) for data in (sent, sent, unsent)]
    answer = server.ask([user([{"type": "input_image", "file_id": file_ids[0]}])])
    assert server.do("/api/gc", dry_run=True)["removed"] == []
    server.do("/api/gc")
    assert (kinds(), server.sdk.files.content(file_ids[2]).read()) == ((2, 0), unsent)
    for file_id in file_ids:
        server.sdk.files.delete(file_id)
    server.do("/api/gc")
    assert kinds() == (0, 1)
    server.ask("And now?", answer)
    assert provider.requests[-1].images == provider.requests[0].images != []
    assert server.do("/api/doctor")["ok"]


def test_an_expired_file_is_gone_at_once_and_then_swept(server, monkeypatch):
    brief, lasting = uploaded(server, os.urandom(MB), expires_in_seconds="60"), uploaded(server)
    monkeypatch.setattr(files, "now", lambda: now() + 60_000)
    assert ids_of(server.sdk.files.list()) == [lasting]
    assert server.http.get(f"/v1/files/{brief}/content").status_code == 404
    assert server.do("/api/gc")["removed"][0]["bytes"] > MB
    assert server.rows("SELECT COUNT(*) FROM blobs") == server.rows("SELECT COUNT(*) FROM files") == [(1,)]


@pytest.mark.sqlite_only
def test_a_backup_has_a_file_and_deletion_erases_it_unasked(server, serve, cli, tmp_path):
    file_id = uploaded(server, b"zqcontentx", "zqnamex")
    cli("backup", str(tmp_path / "copy"))
    server.sdk.files.delete(file_id)
    eventually(lambda: server.rows("SELECT id FROM blobs") == [])
    server.stop()
    assert not holds(server.data, "zqcontentx")
    assert not holds(server.data, "zqnamex")
    (tmp_path / "copy/respool.db").replace(server.data / "respool.db")
    assert serve().sdk.files.content(file_id).read() == b"zqcontentx"


@pytest.mark.postgres
def test_files_move_to_postgres(serve, cli, cluster):
    old, store = serve(), cluster.new_store()
    file_id = uploaded(old, PDF)
    old.stop()
    cli("migrate", "--to", store)
    new = serve(database=store)
    later = uploaded(new)
    assert (ids_of(new.sdk.files.list()), new.sdk.files.content(file_id).read()) == ([later, file_id], PDF)
