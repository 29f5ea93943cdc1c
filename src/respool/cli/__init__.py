"""The commands: parse, call, print. Heavy imports wait inside each command, so that `--help` is instant."""

import sys

import click

from respool import __version__
from respool.cli.serve import serve
from respool.errors import RespoolError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="respool")
def respool() -> None:
    """A session server for AI agents."""


respool.add_command(serve)


def main() -> None:
    try:
        respool()
    except RespoolError as error:
        sys.exit(f"respool: {error.message}")
