"""`respool doctor` where there can be no sandbox. Each cause is made in namespaces of the test's own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.server import clean_environment

pytestmark = [pytest.mark.sandbox, pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")]

NO_PROGRAM = f"mount --bind /dev/null {shutil.which('bwrap')}"
NO_NAMESPACES = "echo 0 > /proc/sys/user/max_user_namespaces"
# Like Docker and Podman, this covers a part of /proc, so that no new one may be mounted.
CONTAINER = "mount -t tmpfs none /run && touch /run/.containerenv && mount --bind /dev/null /proc/version"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cause", "asker", "advice"),
    [
        (NO_PROGRAM, None, "Install the package bubblewrap"),
        (NO_NAMESPACES, "the config", "user namespaces are off"),
        (CONTAINER, "the key ci", "this container does not allow namespaces"),
    ],
    ids=["no program", "no namespaces", "container"],
)
def test_it_says_why_and_fails_only_if_one_is_asked_for(cli, tmp_path, cause, asker, advice):
    if asker == "the key ci":
        cli("keys", "create", "ci", "--sandbox", "workspace")
    environment = clean_environment(tmp_path) | {
        "PATH": f"{os.defpath}:/usr/sbin",
        "RESPOOL_DATA": str(cli.data),
    }
    environment["RESPOOL_SANDBOX"] = "offline" if asker == "the config" else "off"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{cause} && exec "$0" -m respool doctor']
    done = subprocess.run([*command, sys.executable], env=environment, capture_output=True, text=True)
    assert advice in done.stdout, done.stdout + done.stderr
    if asker:
        assert (done.returncode, "bad Sandbox" in done.stdout, asker in done.stdout) == (1, True, True)
    else:
        assert (done.returncode, "--  Sandbox" in done.stdout) == (0, True)


def test_it_is_content_where_there_can_be_one(serve):
    found = serve(sandbox="workspace").do("/api/doctor")
    assert (found["ok"], found["sandbox"]) == (
        True,
        {"ok": True, "problem": None, "required_by": ["the config"]},
    )
