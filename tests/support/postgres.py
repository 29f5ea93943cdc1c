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
        schema = _new_name()
        query(self.url, f"CREATE SCHEMA {schema}")
        return self.url_of(schema)

    def url_of(self, schema):
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def _run(self, program, *arguments):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        found = shutil.which(program, path=os.pathsep.join([*map(str, debian), os.environ["PATH"]]))
        assert found, f"PostgreSQL's {program} is not installed"
        done = subprocess.run(
            [found, *arguments], cwd=self._folder, user=_ACCOUNT, env={}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


class ReusedStore:
    """One set of tables for test after test, since emptying them costs a tenth of making them."""

    def __init__(self, cluster):
        from respool.store.postgres.database import PostgresDatabase

        self._cluster, self._schema = cluster, _new_name()
        query(cluster.url, f"CREATE SCHEMA {self._schema}; CREATE SCHEMA migrated")
        url = cluster.url_of(self._schema)
        PostgresDatabase(url, "first", None).close()
        listed = query(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        tables = [name for (name,) in listed]
        with_rows = [name for name in tables if query(url, f"SELECT 1 FROM {name}")]
        query(url, ";".join(f"CREATE TABLE migrated.{name} AS TABLE {name}" for name in with_rows))
        self._reset = [
            "SET session_replication_role = replica",  # foreign keys would dictate an order
            *(f"DELETE FROM {name}" for name in tables),
            *(f"INSERT INTO {name} TABLE migrated.{name}" for name in with_rows),
            "SELECT setval(oid, 1, false) FROM pg_class"
            " WHERE relkind = 'S' AND relnamespace = current_schema::regnamespace",
        ]
        self._connection = _connect(cluster.url)

    def close(self):
        self._connection.close()

    def emptied(self):
        """Its URL, with the rows that the migrations left. It gets a new name, which no earlier server knows."""
        old, self._schema = self._schema, _new_name()
        renaming = f"ALTER SCHEMA {old} RENAME TO {self._schema}; SET search_path = {self._schema}"
        self._connection.execute(renaming)
        self._connection.execute(";".join(self._reset))
        return self._cluster.url_of(self._schema)


def _new_name():
    return f"store_{secrets.token_hex(6)}"


def _connect(url):
    import psycopg

    return psycopg.connect(url, autocommit=True)


def query(url, sql, *values):
    with _connect(url) as connection:
        cursor = connection.execute(sql.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else None


def run_script(url, sql):
    with _connect(url) as connection:
        connection.execute(sql)
