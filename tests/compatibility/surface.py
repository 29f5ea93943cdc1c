"""What programs are written against: the OpenAPI file and the commands' help.

python -m tests.compatibility.surface    # after a change that adds to them
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from respool.cli import respool
from tests.support.server import ThreadServer

HERE = Path(__file__).parent


def openapi(server):
    schema = server.get("/openapi.json")
    del schema["info"]["version"]
    return json.dumps(schema, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def help_of(command=respool, name="respool", parent=None):
    context = click.Context(command, parent, name, terminal_width=110, **command.context_settings)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    pages = [help_of(command.get_command(context, each), each, context) for each in names]
    return "\n".join([f"{command.get_help(context)}\n", *pages])


if __name__ == "__main__":
    with TemporaryDirectory() as data, ThreadServer(Path(data), model="ollama/any") as server:
        (HERE / "openapi.json").write_text(openapi(server))
    (HERE / "help.txt").write_text(help_of())
