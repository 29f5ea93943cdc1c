"""The profile for macOS, read here by the rule that the last match decides. No Mac has applied it."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from respool.config.tools import SandboxSettings
from respool.processes.sandbox import backend, seatbelt
from respool.processes.sandbox.policy import Sandbox

PATH_RULE = re.compile(r'^\((allow|deny) ([^()]+) \((subpath|literal) \(param "(\w+)"\)\)\)$', re.MULTILINE)


@pytest.fixture
def sandbox(project, tmp_path):
    workspace = project.rename(tmp_path / 'a") (allow default) ;\\=')
    for folder in (workspace / "settings/data", tmp_path / "temp/ours", tmp_path / "temp/theirs"):
        folder.mkdir(parents=True)
    secrets = (workspace / "settings/data", tmp_path / "temp")
    return Sandbox(workspace, tmp_path / "temp/ours", SandboxSettings(max_file_bytes=2048), secrets=secrets)


def allows(argv, operation, path):
    paths = dict(word[2:].split("=", 1) for word in argv[: argv.index("--")] if word.startswith("-D"))
    verdicts = [
        verdict
        for verdict, operations, extent, name in PATH_RULE.findall(argv[2])
        if any(operation.startswith(each.rstrip("*")) for each in operations.split())
        and (path.is_relative_to(paths[name]) if extent == "subpath" else path == Path(paths[name]))
    ]
    return verdicts[-1:] == ["allow"]


def test_the_profile_has_the_sandboxs_bounds_and_no_path_in_it(sandbox, home):
    argv = seatbelt.confine(sandbox, ["true"], {"HOME": str(home)})
    workspace = sandbox.workspace
    expected = {
        workspace / "README": (True, True),
        workspace / ".git/index": (True, True),
        sandbox.temp / "file": (True, True),
        workspace / ".git/hooks/pre-commit": (True, False),
        home / ".gitconfig": (True, False),
        workspace / "settings/data/token": (False, False),
        sandbox.temp.with_name("theirs"): (False, False),
        home / ".ssh/id": (False, False),
        workspace.parent: (False, False),
    }
    operations = ("file-read-data", "file-write-data")
    assert {path: tuple(allows(argv, each, path) for each in operations) for path in expected} == expected
    movable = [
        allows(argv, "file-write-unlink", workspace / each) for each in ("README", ".git", "settings", ".")
    ]
    assert (movable, allows(argv, "file-read-metadata", workspace.parent)) == (
        [True, False, False, False],
        True,
    )
    assert "allow default" not in argv[2]
    offline = seatbelt.confine(replace(sandbox, is_offline=True), ["true"], {})
    assert [" ip)" in each[2] for each in (argv, offline)] == [True, False]


def test_its_command_has_the_limit_on_files_and_the_private_temporary_folder(sandbox, monkeypatch):
    monkeypatch.setattr(backend, "IS_MACOS", True)
    environment = backend.prepare(sandbox, {})
    command = ["/bin/sh", "-c", "head -c 9999 /dev/zero > $TMPDIR/big"]
    argv = backend.confine(sandbox, command, environment, sandbox.workspace, None).argv
    subprocess.run(argv[argv.index("--") + 1 :], env=environment, capture_output=True)
    assert (argv[0], (sandbox.temp / "big").stat().st_size) == ("/usr/bin/sandbox-exec", 2048)
