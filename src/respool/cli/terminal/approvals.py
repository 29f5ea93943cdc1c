"""Puts an agent's request to the user."""

from dataclasses import dataclass
from typing import Literal

from rich.text import Text

from respool.cli.output import counted, err, one_line
from respool.cli.sanitize import visible
from respool.cli.terminal.keyboard import ask
from respool.cli.terminal.markdown import rendered
from respool.cli.terminal.tool_calls import details
from respool.client.results import Approval

_PREVIEW_LINES = 30


@dataclass(frozen=True, slots=True)
class Verdict:
    """The user's answer to an approval. `result` is their own words, if they gave any."""

    decision: Literal["allow", "deny"]
    result: str | None = None
    always: bool = False


_ANSWERS = {"y": Verdict("allow"), "yes": Verdict("allow"), "n": Verdict("deny"), "no": Verdict("deny")}
_ALWAYS = dict.fromkeys(("a", "always"), Verdict("allow", always=True))


def ask_user(approval: Approval, asker: str | None = None) -> Verdict:
    """Show a request and read the answer. Enter alone decides nothing. `asker` tells one agent from another."""
    prefix = f"{one_line(asker)}: " if asker else ""
    if approval.kind == "question":
        return _answer_question(approval, prefix)
    if approval.kind == "plan":
        _card(f"{prefix}The agent's plan", rendered(err, approval.text or ""))
        return _verdict("Go ahead? [y]es, [n]o, or say what to change: ", _ANSWERS, [])
    lines = details(approval)
    if approval.text:
        lines.insert(0, Text(visible(approval.text), "italic"))
    hidden = [] if approval.command else lines[_PREVIEW_LINES:]  # a command is always shown whole
    more = [Text(f"… {counted(len(hidden), 'more line')}: [v]iew shows them", "yellow")] if hidden else []
    _card(prefix + one_line(approval.name), lines[: len(lines) - len(hidden)] + more)
    return _verdict("Allow? [y]es, [a]lways, [n]o, or say what to do instead: ", _ANSWERS | _ALWAYS, hidden)


def _verdict(question: str, answers: dict[str, Verdict], hidden: list[Text]) -> Verdict:
    while True:
        answer = ask(question)
        if hidden and answer.lower() in ("v", "view"):
            _card("The rest", hidden)
        elif answer.lower() in answers:
            return answers[answer.lower()]
        elif len(answer) > 1:
            return Verdict("deny", answer)


def _answer_question(approval: Approval, prefix: str) -> Verdict:
    choices = {str(number): choice for number, choice in enumerate(approval.choices, 1)}
    listed = [Text.assemble((f"{number}. ", "cyan"), visible(choice)) for number, choice in choices.items()]
    _card(f"{prefix}The agent asks", [*rendered(err, approval.text or approval.arguments), *listed])
    question = "A number, or your own answer: " if choices else "Your answer: "
    while not (answer := ask(question)):
        pass
    return Verdict("allow", choices.get(answer, answer))


def _card(title: str, lines: list[Text]) -> None:
    """Print a framed block. Every row has the bar before it, so what is inside cannot pass for the question."""
    err.print(Text.assemble(("\n┌ ", "yellow"), (title, "bold")), soft_wrap=True)
    rows = (row for line in lines for row in line.wrap(err, err.width - 2, overflow="fold"))
    for row in rows:
        row.rstrip()
        err.print(Text.assemble(("│ ", "yellow"), row), soft_wrap=True)
