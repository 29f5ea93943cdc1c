"""The examples in docs/client.md work, and its table has every call."""

import re
from pathlib import Path

from respool import Client
from respool.client.calls import route
from tests.scripted import Reply
from tests.support.native import write
from tests.support.server import TOKEN

PAGE = (Path(__file__).parents[2] / "docs/client.md").read_text()


def test_the_examples_run(serve, provider, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RESPOOL_URL", serve(workspace_roots=[folder]).url)
    monkeypatch.setenv("RESPOOL_TOKEN", TOKEN)
    provider.script(
        write("test_parse.py", "pass\n"),
        Reply("Added."),
        Reply("Tried."),
        Reply("It passes."),
        Reply("Good day."),
    )
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), {})

    printed = capsys.readouterr().out
    for text in (
        "Allowing write",
        "Added.",
        "['test_parse.py']",
        "It passes.",
        "404 session_not_found",
        "Good day.",
    ):
        assert text in printed
    assert (folder / "test_parse.py").exists()


def test_every_call_is_named():
    calls = [name for name in dir(Client) if isinstance(getattr(Client, name), route)]
    assert calls
    assert [name for name in calls if f"`{name}`" not in PAGE] == []
