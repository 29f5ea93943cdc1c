"""A PostgreSQL cluster of the tests' own, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cret-of-the-database"
# PostgreSQL refuses to run as root.
_ACCOUNT = "postgres" if os.geteuid() == 0 else None


class Cluster:
    def __init__(self, *settings):
        self._settings = ("listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="respool-postgres-"))
        if _ACCOUNT:
            shutil.chown(self._folder, _ACCOUNT)
        (self._folder / "password").write_text(PASSWORD)
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", "--auth=password",
                  "--username=respool", "--pwfile=password", "data")  # fmt: skip
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"postgresql://respool:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.start()
        return self

    def __exit__(self, *exception):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = " ".join(f"-c {setting}" for setting in (f"port={self.port}", *self._settings))
        self._run("pg_ctl", "start", "--wait", "--pgdata=data", "--log=log", "--options", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--pgdata=data", "--mode=immediate")

    def new_store(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        schema = f"store_{secrets.token_hex(6)}"
        query(self.url, f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def _run(self, program, *arguments):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        found = shutil.which(program, path=os.pathsep.join([*map(str, debian), os.environ["PATH"]]))
        assert found, f"PostgreSQL's {program} is not installed"
        done = subprocess.run(
            [found, *arguments], cwd=self._folder, user=_ACCOUNT, env={}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


def query(url, sql, *values):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else None
