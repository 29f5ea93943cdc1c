import gc
import os
import subprocess
import sys
from contextlib import ExitStack, closing, nullcontext
from functools import cache
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support", "tests.faults")

from respool.config import Settings  # noqa: E402
from respool.history.keys import OPERATOR  # noqa: E402
from respool.processes.sandbox import bubblewrap  # noqa: E402
from respool.store.folder import DataFolder  # noqa: E402
from respool.store.opening import open_database  # noqa: E402
from tests.scripted import Provider  # noqa: E402
from tests.support.commands import Commands  # noqa: E402
from tests.support.forking import ForkedServer  # noqa: E402
from tests.support.native import Session  # noqa: E402
from tests.support.postgres import Cluster, ReusedStore  # noqa: E402
from tests.support.quick_stores import quick_stores  # noqa: E402
from tests.support.server import Server, ThreadServer  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


RUNS_EVERYTHING = bool(os.environ.get("RESPOOL_TEST_LARGE"))
LARGE = {
    "real_model": "needs the `local` extra and downloads a 720 MB model",
    "browser": "needs Chromium on PATH",
    "real_clients": "needs the `clients` extra and scripts/install-agents",
    "installs": "installs packages into a new virtual environment",
    "postgres": "needs the `postgres` extra and PostgreSQL's programs",
}
ABOVE_THE_STORE = {
    "acp",
    "agents",
    "chats",
    "cli",
    "client",
    "editors",
    "local",
    "manual",
    "models",
    "sandbox",
    "tools",
    "tracing",
    "web",
    "wires",
}
# These are slow, and are about files, git, bytes on the wire or the window. Their neighbours cover the same queries.
NOT_ABOUT_THE_STORE = {
    *("test_any_shell_steps", "test_git", "test_nothing_is_lost"),
    *("test_cut_streams", "test_fuzzing", "test_stalling", "test_long_chains", "test_memory_benchmark"),
}
# These are about how a store is made and written, so they get theirs as a user does.
WITH_REAL_STORES = {"store", "compatibility", "test_durability"}
ON_POSTGRES = os.environ.get("RESPOOL_TEST_DATABASE") == "postgres"


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left with one at the end.

    A run on PostgreSQL repeats only the tests that would notice.
    """
    items.sort(key=lambda item: not any(map(item.get_closest_marker, ["installs", "real_model"])))
    if ON_POSTGRES:
        items[:] = [
            item
            for item in items
            if "database" in item.fixturenames
            and item.path.parent.name not in ABOVE_THE_STORE
            and item.path.stem not in NOT_ABOUT_THE_STORE
            and not any(map(item.get_closest_marker, ["sqlite_only", *LARGE]))
        ]


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait on the disk or on other processes, so it takes a worker more than there are cores."""
    return (yield) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """As in `respool serve`: what is imported lives for good, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)
        gc.enable()


@cache
def why_no_sandbox():
    return bubblewrap.problem()


def is_slow(item):
    """Of a random test's seeds, a first check tries only the first."""
    return item.get_closest_marker("slow") or (hasattr(item, "callspec") and item.callspec.params.get("seed"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("sandbox") and why_no_sandbox():
        pytest.skip(f"needs a sandbox: {why_no_sandbox()}")
    if is_slow(item) and not (RUNS_EVERYTHING or ON_POSTGRES):
        pytest.skip("is too slow for a first check; set RESPOOL_TEST_LARGE=1 to run it")
    for marker, reason in LARGE.items():
        if item.get_closest_marker(marker) and not RUNS_EVERYTHING:
            pytest.skip(f"{reason}; set RESPOOL_TEST_LARGE=1 to run it")


def _forbid_skip(report):
    """With everything installed, a skip means that something is missing."""
    if report.skipped and RUNS_EVERYTHING:
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("respool.models.failover.BACKOFF_SECONDS", (0.01,))


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, pytestconfig.rootpath], check=True)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="session")
def cluster():
    with Cluster("fsync=off", "full_page_writes=off", "autovacuum=off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def reused_store(cluster):
    with closing(ReusedStore(cluster)) as store:
        yield store


@pytest.fixture
def database(request):
    """The URL of the test's store, or None for SQLite."""
    return request.getfixturevalue("reused_store").emptied() if ON_POSTGRES else None


@pytest.fixture
def db(database, tmp_path):
    with (
        closing(DataFolder(tmp_path / "store")) as folder,
        closing(open_database(Settings(database=database), folder, None)) as db,
    ):
        yield db.acting_for(OPERATOR)


@pytest.fixture
def serve(provider, database, tmp_path, quick_retries):
    """Starts a server in front of the scripted provider, with other settings if the test gives any."""
    with ExitStack() as stack:

        def start(**settings):
            defaults = {
                "upstream": provider.url,
                "model": "scripted",
                "retries": 0,
                "database": database,
                "workspace_roots": [tmp_path],
            }
            return stack.enter_context(ThreadServer(tmp_path / "data", **defaults | settings))

        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def process(provider, database, tmp_path):
    """The real command in a process of its own. `restart` is `kill -9`."""
    flags = ("--upstream", provider.url, "--model", "scripted")
    with ForkedServer(tmp_path / "data", *flags, database=database) as server:
        yield server


@pytest.fixture
def with_key():
    """The same server, as a new key sees it."""
    with ExitStack() as stack:

        def connect(server, name, **grants):
            holder = Server(server.data, server.database)
            holder.connect(server.url, server.do("/api/keys", name=name, **grants)["secret"])
            stack.callback(holder.http.close)
            return holder

        yield connect


@pytest.fixture
def folder(tmp_path):
    """An empty folder under the servers' workspace root."""
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def session(server, folder):
    """A native session in `folder` that asks for no approvals."""
    return Session.create(server, folder, approval="auto")


@pytest.fixture(autouse=True)
def _environment_restored():
    """Fixtures that each patch the environment can undo that out of order."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def _quick_stores(request):
    takes_no_shortcut = WITH_REAL_STORES & {request.path.parent.name, request.path.stem}
    with nullcontext() if takes_no_shortcut else quick_stores():
        yield


@pytest.fixture
def cli(database, tmp_path, monkeypatch):
    """Runs a command on the servers' data folder, with none of the developer's own settings."""
    for name in [
        name for name in os.environ if name.startswith("RESPOOL_") or name.endswith(("_API_KEY", "_COLOR"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RESPOOL_CONFIG", os.devnull)
    if database:
        monkeypatch.setenv("RESPOOL_DATABASE", database)
    return Commands(tmp_path / "data")


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param
