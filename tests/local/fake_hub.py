"""Just enough of Hugging Face, on loopback, for `huggingface_hub` to list and download files."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40


class FakeHub(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos: dict[str, dict[str, bytes]] = {}
        self.refused: set[str] = set()
        """Repositories and file names that get a 403."""
        self.downloads: list[str] = []
        self.credentials: list[str] = []

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: FakeHub

    def do_GET(self) -> None:
        self.server.credentials += self.headers.get_all("Authorization", [])
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models").lstrip("/")
        repo, _, rest = path.partition("/resolve/")
        file = rest.partition("/")[2]
        if self.server.refused & {repo, file}:
            self._reply(403)
        elif repo not in self.server.repos:
            self._reply(404, headers={"X-Error-Code": "RepoNotFound"})
        elif file:
            self._send_file(file, self.server.repos[repo][file])
        else:
            siblings = [{"rfilename": name} for name in self.server.repos[repo]]
            self._reply(200, json.dumps({"id": repo, "sha": COMMIT, "siblings": siblings}).encode())

    do_HEAD = do_GET

    def log_message(self, *args: object) -> None:
        pass

    def _send_file(self, name: str, content: bytes) -> None:
        if self.command == "GET":
            self.server.downloads.append(name)
        self._reply(200, content, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(content).hexdigest()})

    def _reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
