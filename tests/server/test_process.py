"""The real command: starting, refusing to start, stopping, and being killed."""

import signal
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from respool.store.folder import address_in
from tests.scripted import Reply
from tests.support.forking import Forked, ForkedServer
from tests.support.helpers import contents, eventually
from tests.support.server import clean_environment

SERVE = [sys.executable, "-m", "respool", "serve"]


@pytest.fixture
def complaint(provider, tmp_path):
    """Starts a server that must refuse to, and returns the one line that it printed."""

    def run(*flags):
        arguments = [*SERVE, "--data", tmp_path / "data", "--port", "0", "--upstream", provider.url, *flags]
        process = Forked([*map(str, arguments)], clean_environment(tmp_path), tmp_path)
        with process.stderr:
            [line] = process.stderr
        assert process.wait(60) == 1
        return line

    return run


def test_a_response_cut_by_kill_9_reads_failed_and_its_parent_goes_on(process, provider):
    root = process.ask("root")
    provider.script(Reply("never ends", chunk=2, stall_after=1))
    events = process.sdk.responses.create(input="lost", previous_response_id=root["id"], stream=True)
    cut = next(events).response
    process.restart()
    assert process.sdk.responses.retrieve(cut.id).error.type == "server_stopped"
    assert process.ask("again", root).session == root.session
    assert contents(provider.requests[-1]) == ["root", "ok", "again"]
    assert (process.usage()["calls"], process.usage()["calls_without_usage"]) == (3, 1)


def test_sigterm_lets_a_response_finish(process, provider):
    gate = threading.Event()
    provider.script(Reply("finished", gate=gate))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(process.ask, "hi")
        provider.wait_for_requests(1)
        process.process.send_signal(signal.SIGTERM)
        threading.Timer(0.3, gate.set).start()
    assert (answer.result().text, process.wait()) == ("finished", 0)
    assert "Traceback" not in process.log


def test_stopping_ends_a_stream_that_will_not_finish(server, provider):
    provider.script(Reply("never ends", chunk=2, stall_after=1))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.ask, "hi", stream=True)
        provider.wait_for_requests(1)
        server.stop()
    assert answer.result()["error"]["type"] == "server_stopped"


def test_the_lock_is_the_kernels_and_dies_with_its_holder(process, complaint):
    assert "Another Respool is using" in complaint()
    process.stop()
    (process.data / "lock").write_text("1")  # a live process's id, as if it had been reused
    process.start()
    assert process.ask("hi").text == "ok"


def test_a_token_is_made_once_kept_private_and_never_printed(provider, tmp_path):
    with ForkedServer(tmp_path / "data", "--upstream", provider.url, RESPOOL_TOKEN="") as server:
        token = (server.data / "token").read_text().strip()
        server.restart()
        assert (server.sdk.api_key, server.usage()["calls"]) == (token, 0)
        assert server.url.startswith("http://127.0.0.1:")
        assert {stat.S_IMODE(file.stat().st_mode) for file in server.data.iterdir()} == {0o600}
    assert token not in server.log


def test_a_port_in_use(complaint):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in complaint("--port", str(port))


def test_a_data_folder_that_cannot_be_written(complaint, tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write to" in complaint("--data", tmp_path / "file" / "data")


def test_a_data_file_that_is_not_a_database(complaint, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "respool.db").write_text("not a database " * 100)
    assert "not a database" in complaint()


def test_a_bad_config_file(complaint, tmp_path):
    (tmp_path / "config.toml").write_text("port = = 1")
    assert "line 1" in complaint("--config", tmp_path / "config.toml")


def test_without_a_provider_or_the_extra_the_ways_to_get_a_model_are_named(tmp_path):
    without_extra = "import sys; sys.modules['xllamacpp'] = None; from respool.cli import main; main()"
    command = [sys.executable, "-c", without_extra, "serve", "--data", tmp_path / "data", "--port", "0"]
    ended = subprocess.run(command, env=clean_environment(tmp_path), capture_output=True, text=True)
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert all(way in line for way in ("OPENAI_API_KEY", "--upstream", "ollama/", "`local` extra"))


def test_help_loads_nothing_heavy():
    probe = "import sys, respool.cli; print({'aiohttp', 'asyncio', 'fastapi', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_a_background_server_makes_way_without_waiting_out_its_idle_time(serve, tmp_path):
    background = ForkedServer(tmp_path / "data", "--exit-when-idle=3600")
    background.launch()
    with background.process.stderr:
        try:
            eventually(lambda: address_in(background.data), 60)
            assert serve().ask("Hello").text == "ok"
            assert background.process.wait(30) == 0
        finally:
            background.process.kill()
