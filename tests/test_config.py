import os

import pytest

from respool.config import load_settings
from respool.errors import SetupError

CONFIG = 'port = 1\nmodel = "file"\nretries = 1\n\n[providers.Work]\nurl = "http://127.0.0.1:1/v1"\nkey_env = "K"\n'


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("RESPOOL_")]:
        monkeypatch.delenv(name)
    path = tmp_path / "config.toml"
    path.write_text(CONFIG)
    return path


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    monkeypatch.setenv("RESPOOL_PORT", "2")
    monkeypatch.setenv("RESPOOL_MODEL", "variable")
    monkeypatch.setenv("RESPOOL_ALLOWED_HOSTS", '["a"]')
    settings = load_settings(file, port=3, model=None)
    assert (settings.port, settings.model, settings.retries, settings.allowed_hosts) == (
        3,
        "variable",
        1,
        ["a"],
    )


@pytest.mark.parametrize(
    "saved",
    [
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.replace("port", "Port")
        .replace("key_env", "KEY-ENV")
        .replace("providers", "Providers")
        .encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(file, saved):
    clean = load_settings(file)
    file.write_bytes(saved)
    assert load_settings(file) == clean


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("prot = 1", "`prot` in .*config.toml: there is no such setting"),
        ('data = "~.local/respool"', "`data` .* ~.local is no user's home"),
        ('tools.sandbox.write = ["$HOME/.npm"]', "`tools.sandbox.write.0` .* without variables"),
        ('tools.sandbox.write = [""]', "`tools.sandbox.write.0` .* must be a path"),
        ('agents.pi.hosts = ["example.com:99999"]', "`agents.pi.hosts.0` .* `host:port`"),
        ('port = "high"', "`port` in .*config.toml: .*integer"),
        ('[providers.x]\nurl = "nope"', "`providers.x.url` .* must be a URL"),
        ('upstream = "http://me:hunter2@127.0.0.1/v1"', "`upstream` .* no password"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(file, text, complaint):
    file.write_text(text)
    with pytest.raises(SetupError, match=complaint) as raised:
        load_settings(file)
    assert "hunter2" not in raised.value.message


def test_a_bad_variable_and_a_missing_file(file, monkeypatch):
    monkeypatch.setenv("RESPOOL_PORT", "high")
    with pytest.raises(SetupError, match=r"`port` in the RESPOOL_\* variables"):
        load_settings(file)
    with pytest.raises(SetupError, match="Cannot read the config file"):
        load_settings(file.with_name("missing.toml"))
