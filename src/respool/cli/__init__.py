"""The commands: parse, call, print. A command's module is loaded when it is used, so `--help` is instant.

A command gets its server from `target.py`, its options from `options.py`, and prints through `output.py`.
"""

import gc
import sys
from pkgutil import resolve_name

import click
from click.shell_completion import CompletionItem

from respool import __version__
from respool.errors import RespoolError

# Under each heading: a command's name, its module and function, and its line in the help.
_SECTIONS = {
    "Work with an agent": {
        "enable": ("enable:enable", "Record Claude Code, Codex, OpenCode and Pi in their own terminals."),
        "disable": ("enable:disable", "Stop recording them."),
        "chat": ("chat:chat", "Talk to an agent in this folder."),
        "run": ("run:run", "Give an agent one prompt, and print its answer."),
        "approve": ("approve:approve", "Answer a run that waits, from any terminal."),
        "stop": ("stop:stop", "Stop a run, from any terminal."),
        "acp": ("acp:acp", "Be the agent of an editor, such as Zed or a JetBrains IDE."),
        "bridge": ("bridge:bridge", "Answer in Telegram, Slack or Discord, and let senders in."),
        "allowed": ("allowed:allowed", "List or revoke what is always allowed in a project."),
        "schedules": ("schedules:schedules", "Give an agent input at set times."),
        "serve": ("serve:serve", "Serve the API and the web page."),
    },
    "Look back": {
        "sessions": ("sessions:sessions", "List, rename, pin, archive, relocate or delete sessions."),
        "show": ("show:show", "Print a session's conversation."),
        "search": ("search:search", "Find text in every session."),
        "why": ("why:why", "Show the turns that wrote a file or a line."),
        "usage": ("usage:usage", "Report tokens and cost."),
    },
    "Go back": {
        "checkpoints": ("checkpoints:checkpoints", "List the points that a session can go back to."),
        "diff": ("diff:diff", "Show how the files have changed."),
        "rewind": ("rewind:rewind", "Put the conversation and the files back to a checkpoint."),
        "fork": ("fork:fork", "Branch a session into a new one."),
        "merge": ("merge:merge", "Bring a fork's changes into its parent's folder."),
        "compact": ("compact:compact", "Merge a session's older turns into a summary."),
    },
    "Look after the data": {
        "import": ("transfer:import_", "Bring in other agents' sessions."),
        "export": ("transfer:export", "Write a session as JSONL or Markdown."),
        "erase": ("erase:erase", "Erase an entry, a pasted secret or an end user for good."),
        "gc": ("maintenance:gc", "Free disk space."),
        "backup": ("maintenance:backup", "Copy the data folder, also while it is in use."),
        "recover": ("maintenance:recover", "Restore a backup, or go on with what is left after damage."),
        "doctor": ("doctor:doctor", "Check the data for damage, the installed agents, or a model."),
        "keys": ("keys:keys", "Create, list, change, rotate or revoke API keys."),
        "budgets": ("budgets:budgets", "Limit what a key, an end user, a workspace or the server spends."),
        "migrate": ("maintenance:migrate", "Move the data from SQLite to PostgreSQL."),
    },
}
_COMMANDS = {name: command for section in _SECTIONS.values() for name, command in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        place, _ = _COMMANDS[cmd_name]
        command: click.Command = resolve_name(f"{__name__}.{place}")
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except RespoolError as error:
            from respool.cli.sanitize import visible

            click.echo(f"respool: {visible(error.message)}", err=True)
            sys.exit(1)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        commands = [CompletionItem(name, help=line) for name, (_, line) in _COMMANDS.items()]
        commands = [each for each in commands if each.value.startswith(incomplete)]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, section in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in section.items()])


@click.group(
    cls=_LazyGroup,
    epilog="\b\nShell completion, here for bash (also zsh_source and fish_source):\n"
    '  eval "$(_RESPOOL_COMPLETE=bash_source respool)"',
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="respool")
def respool() -> None:
    """A session server for AI agents. `respool COMMAND --help` gives a command's options, with examples."""


def main() -> None:
    # Most of a command's objects come from its imports. Walking them, as it runs and at exit, took a fifth of its time.
    gc.set_threshold(100_000)
    try:
        respool(prog_name="respool")
    finally:
        gc.freeze()
