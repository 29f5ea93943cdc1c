"""Which output is blamed on the sandbox."""

import pytest

from respool.config.tools import SandboxSettings
from respool.processes.sandbox import blocked
from respool.processes.sandbox.policy import Sandbox


@pytest.fixture
def cause(folder, home, tmp_path):
    sandbox = Sandbox(folder, tmp_path / "temp", SandboxSettings(), is_offline=True)
    return lambda output: blocked.cause(sandbox, {"HOME": str(home)}, 1, output, None)


def test_an_ordinary_failure_is_not(cause):
    outputs = [
        "assert numberOfSamples == 2",
        "ModuleNotFoundError: No module named 'numpy'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/a.csv'",
        "GET http://localhost:3000/api 404 Not Found",
        "404 Not Found: /api/users",
        "GET / 404 Not Found",
        "fileAccess(/var/log)",
        "expected 413 File too large",
        "FAILED test_fork: assert 1 == 2",
        "/bin/sh: 1: gulp: not found",
        f"a\0b {'x' * 5000} not found",
    ]
    assert {each: cause(each) for each in outputs} == dict.fromkeys(outputs)


def test_a_missing_login_or_network_is(cause):
    expected = {
        "git@example.com: Permission denied (publickey).": "keys and logins",
        "error: gpg failed to sign the data": "keys and logins",
        "Author identity unknown": "git's config includes",
        "Error: getaddrinfo ENOTFOUND example.com": "no network",
        "RuntimeError: can't start new thread": "4096 processes",
        "OSError: [Errno 27] File too large": "no file of more than",
    }
    assert [each for each, words in expected.items() if words not in (cause(each) or "")] == []
