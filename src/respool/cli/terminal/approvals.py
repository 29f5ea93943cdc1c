"""Puts an agent's request to the user, and sends their answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from rich.table import Column
from rich.text import Text

from respool.cli.output import counted, err, one_line, print_table, say, short_path, table
from respool.cli.sanitize import visible
from respool.cli.terminal.keyboard import ask, wait_for_quiet
from respool.cli.terminal.markdown import rendered
from respool.cli.terminal.patches import coloured
from respool.cli.terminal.tool_calls import details
from respool.cli.terminal.transcript import EntryPrinter
from respool.client import ApiError, Client
from respool.client.results import Approval, Grant, ProposedFile

_PREVIEW_LINES = 30
_VERBS = {"added": "create", "modified": "change", "deleted": "delete"}


@dataclass(frozen=True, slots=True)
class Verdict:
    """The user's answer to an approval. `result` is their own words, and `plan` names what they were shown."""

    decision: Literal["allow", "deny"]
    result: str | None = None
    always: bool = False
    plan: str | None = None
    scope: Literal["project"] | None = None


_ANSWERS = {"y": Verdict("allow"), "yes": Verdict("allow"), "n": Verdict("deny"), "no": Verdict("deny")}
_ALWAYS = dict.fromkeys(("a", "always"), Verdict("allow", always=True))
_ALWAYS |= dict.fromkeys(("p", "project"), Verdict("allow", always=True, scope="project"))


def settle(
    client: Client,
    run_id: str,
    approval: Approval,
    decide: Callable[[Approval], Verdict | None],
    printer: EntryPrinter,
) -> bool:
    """Have an approval decided, afresh whenever its files have changed. False if it is left waiting."""
    while True:
        try:
            verdict = decide(_with_diff(client, run_id, approval))
            if verdict:
                client.answer_approval(
                    run_id,
                    approval.call_id,
                    verdict.decision,
                    result=verdict.result,
                    always=verdict.always,
                    scope=verdict.scope,
                    plan=verdict.plan,
                )
            return verdict is not None
        except ApiError as error:
            if error.code == "no_workspace":
                printer.note(error.message, "yellow")
                continue
            if error.status != 409:
                raise
            if error.code != "plan_changed":
                printer.note("That was settled elsewhere in the meantime.", "yellow")
                return True
            printer.note("A file changed while you were asked, so nothing was allowed.", "yellow")


def _with_diff(client: Client, run_id: str, approval: Approval) -> Approval:
    try:
        return client.get_approval(run_id, approval.call_id)
    except ApiError as error:
        if error.status != 404:
            raise
        return approval  # an older server has no such route


def ask_user(approval: Approval, asker: str | None = None) -> Verdict:
    """Show a request and read the answer. Enter alone decides nothing. `asker` tells one agent from another."""
    prefix = f"{one_line(asker)}: " if asker else ""
    if approval.kind == "question":
        return _answer_question(approval, prefix)
    if approval.kind == "plan":
        _card(f"{prefix}The agent's plan", rendered(err, approval.text or ""))
        return ask_about_plan()
    lines = [line for file in approval.files for line in _file_lines(file)]
    if not lines or any(file.patch is None for file in approval.files):
        lines += details(approval)
    if approval.text:
        lines.insert(0, Text(visible(approval.text), "bold red" if approval.leaves_sandbox else "italic"))
    if approval.leaves_sandbox:
        _card(f"{prefix}{one_line(approval.name)}, OUTSIDE THE SANDBOX", lines, "red")
        question = "Run it outside the sandbox, this once? [y]es, [n]o, or say what to do instead: "
        return replace(_verdict(question, _ANSWERS, []), plan=approval.plan)
    hidden = [] if approval.command else lines[_PREVIEW_LINES:]  # a command is always shown whole
    more = [Text(f"… {counted(len(hidden), 'more line')}: [v]iew shows them", "yellow")] if hidden else []
    grants = [Text(f"[a]lways allows {visible(each)}", "dim") for each in approval.always_allows]
    if grants:
        grants.append(Text("[p]roject does so in this folder's later sessions too", "dim"))
    _card(prefix + one_line(approval.name), lines[: len(lines) - len(hidden)] + more + grants)
    always, answers = ("[a]lways, ", _ANSWERS | _ALWAYS) if grants else ("", _ANSWERS)
    verdict = _verdict(f"Allow? [y]es, {always}[n]o, or say what to do instead: ", answers, hidden)
    return replace(verdict, plan=approval.plan)


def ask_about_plan() -> Verdict:
    return _verdict("Go ahead? [y]es, [n]o, or say what to change: ", _ANSWERS, [])


def print_grants(grants: list[Grant]) -> None:
    if not grants:
        say("Nothing is always allowed for a project. To add a call, answer its approval with p.")
        return
    rows = table("Id", Column("Project", overflow="fold"), Column("Always allowed", overflow="fold"))
    for grant in grants:
        rows.add_row(str(grant.id), Text(short_path(grant.project)), Text(one_line(grant.description)))
    print_table(rows)


def _file_lines(file: ProposedFile) -> list[Text]:
    lines = [Text(f"{_VERBS.get(file.status, file.status)} {one_line(file.path)}", "bold")]
    if file.note:
        lines.append(Text(visible(file.note), "yellow"))
    if file.patch:
        lines += coloured(file.patch).split("\n")
    return lines


def _verdict(question: str, answers: dict[str, Verdict], hidden: list[Text]) -> Verdict:
    while True:
        answer = ask(question)
        if hidden and answer.lower() in ("v", "view"):
            _card("The rest", hidden)
        elif answer.lower() in answers:
            return answers[answer.lower()]
        elif answer.lower() in _ALWAYS:
            err.print("This can only be allowed once.")
        elif len(answer) > 1:
            return Verdict("deny", answer)


def _answer_question(approval: Approval, prefix: str) -> Verdict:
    choices = enumerate(approval.choices, 1)
    listed = [Text.assemble((f"{number}. ", "cyan"), visible(choice)) for number, choice in choices]
    _card(f"{prefix}The agent asks", [*rendered(err, approval.text or approval.arguments), *listed])
    question = "A number, or your own answer: " if listed else "Your answer: "
    while not (answer := ask(question)):
        pass
    return answered(approval, answer)


def answered(question: Approval, answer: str) -> Verdict:
    """A choice's number stands for its words."""
    choices = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    return Verdict("allow", choices.get(answer.strip(), answer))


def _card(title: str, lines: list[Text], colour: str = "yellow") -> None:
    """Print a framed block. Every row has the bar before it, so what is inside cannot pass for the question."""
    err.print(Text.assemble(("\n┌ ", colour), (title, "bold")), soft_wrap=True)
    rows = (row for line in lines for row in line.wrap(err, err.width - 2, overflow="fold"))
    for row in rows:
        row.rstrip()
        err.print(Text.assemble(("│ ", colour), row), soft_wrap=True)
    wait_for_quiet()
