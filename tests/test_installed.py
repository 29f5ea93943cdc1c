"""Respool does its main job when it is installed away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import contents
from tests.support.server import ProcessServer

ROOT = Path(__file__).parent.parent
STATIC = ROOT / "src/respool/server/web/static"

pytestmark = [pytest.mark.installs, pytest.mark.timeout(600)]


@pytest.fixture(params=["wheel", "git_url"])
def source(request):
    return request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{ROOT.as_uri()}"


def test_a_chain_carries_on_after_kill_9_and_the_page_is_served(source, provider, tmp_path):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    install = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile"]
    subprocess.run([*install, "-c", ROOT / "constraints.txt", source], check=True)
    with ProcessServer(
        tmp_path / "data", "--upstream", provider.url, program=[programs / "respool"]
    ) as server:
        first = server.sdk.responses.create(model="scripted", input="one")
        server.restart()
        server.sdk.responses.create(model="scripted", input="two", previous_response_id=first.id)
        assert server.http.get("/").text == (STATIC / "index.html").read_text()
        for file in STATIC.rglob("*.*"):
            assert server.http.get(f"/web/static/{file.relative_to(STATIC)}").content == file.read_bytes()
    assert contents(provider.requests[-1]) == ["one", "ok", "two"]
