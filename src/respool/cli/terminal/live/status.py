"""The lines around the prompt: the messages that wait, and the status line."""

from collections.abc import Iterable

from rich.text import Text

from respool.cli.output import counted, one_line
from respool.cli.terminal.conversation import Conversation
from respool.client.results import Run
from respool.client.wording import cost_of

_QUEUE_ROWS = 4
_MIN_NAME_WIDTH = 6


def queue_lines(runs: Iterable[Run]) -> list[Text]:
    lines = [
        Text.assemble((f"{_label(run)}: ", "yellow"), one_line(message.text[:500]))
        for run in runs
        for message in run.pending_messages
    ]
    hidden = len(lines) - _QUEUE_ROWS
    return lines if hidden <= 0 else [Text(counted(hidden, "earlier message"), "dim"), *lines[hidden:]]


def _label(run: Run) -> str:
    if run.status != "queued":
        return "sending"
    return "on hold" if run.held else "queued"


def status_line(talk: Conversation, hints: list[str], width: int) -> Text:
    """The mode, model, context and cost. To fit, it loses its hints first, and then the start of the model's name."""
    mode = Text("plan · ", "bold magenta") if talk.is_planning else Text()
    figures = "".join(f" · {figure}" for figure in _figures(talk))
    name = one_line(talk.session.model or talk.session.agent)
    room = max(width - len(mode) - len(figures) - 1, _MIN_NAME_WIDTH)
    if len(name) > room:
        name = f"…{name[1 - room :]}"
    line = Text.assemble(mode, (name, "cyan"), figures)
    for index, hint in enumerate(hints):
        addition = f"{' · ' if index else '   '}{hint}"
        if line.cell_len + len(addition) >= width:
            break
        line.append(addition, "bright_black")
    return line


def _figures(talk: Conversation) -> list[str]:
    context, spent = talk.context, talk.spent
    figures = []
    if context and context.window:
        figures.append(f"{context.tokens / context.window:.0%} ctx")
    elif context:
        figures.append(f"{context.tokens / 1000:,.1f}k ctx")
    if spent and spent.calls:
        figures.append("$?" if spent.cost_usd is None else cost_of(spent))
    return figures
