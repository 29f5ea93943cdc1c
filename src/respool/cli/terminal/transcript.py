"""Prints a conversation, entry by entry."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from respool.cli.sanitize import visible
from respool.cli.terminal.markdown import rendered
from respool.cli.terminal.tool_calls import headline
from respool.client import Client
from respool.client.results import Entries, Entry, ToolCall
from respool.client.wording import typed_text

_PAGE = 1000

PROMPT = "❯ "  # noqa: RUF001

_MARKS = {"ok": ("✓", "green"), "error": ("✗", "red")}


class EntryPrinter:
    """Prints entries, each call with its result. `brief` cuts a call's lines to fit, and leaves out reasoning."""

    def __init__(self, console: Console, *, brief: bool = True) -> None:
        self.console = console
        self.open_calls: dict[str, ToolCall] = {}
        # For the user's own command, whose output is what they asked for.
        self.keeps_output = False
        self._brief = brief
        self._was_call = False

    def add_all(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        match entry.kind:
            case "user":
                self._input(entry)
            case "assistant":
                self._answer(entry)
            case "tool_result":
                self._result(entry)
            case "compaction":
                self._compaction(entry)

    def prose(self, markdown: str) -> None:
        """Print a model's text. Outside a terminal it stays Markdown."""
        if not markdown.strip():
            return
        if self.console.is_terminal:
            self.block(rendered(self.console, markdown))
        else:
            self.block([Text(visible(markdown.strip("\n")))])

    def note(self, text: str, style: str = "dim") -> None:
        self.block([Text(visible(text), style)])

    def block(self, lines: Iterable[Text], *, is_call: bool = False) -> None:
        """Print lines, with a blank one before them except between calls."""
        gap = [] if is_call and self._was_call else [Text()]
        self._was_call = is_call
        self.console.print(Text("\n").join([*gap, *lines]), soft_wrap=True)

    def list_open_calls(self) -> None:
        for call in self.open_calls.values():
            self.block([self._fitted(Text.assemble(("… ", "yellow"), headline(call)))], is_call=True)

    def _input(self, entry: Entry) -> None:
        typed = typed_text(entry) if self._brief else entry.text
        attached = ["[image]" for _ in entry.images]
        attached += [f"[{file.name}]" for file in (*entry.text_files, *entry.files)]
        text = visible("\n".join([*attached, *typed.splitlines()]))
        if entry.role in (None, "user"):
            self.block([Text.assemble((PROMPT, "bold cyan"), (text.replace("\n", "\n  "), "bold"))])
        else:
            self.note(f"{entry.role}: {text}")

    def _answer(self, entry: Entry) -> None:
        if entry.reasoning and not self._brief:
            self.note(entry.reasoning.strip(), "dim italic")
        self.prose(entry.text)
        self.open_calls |= {call.call_id: call for call in entry.calls}
        if entry.text and entry.stop not in (None, "done"):
            self.note(f"(cut short: {entry.stop})", "yellow")

    def _result(self, entry: Entry) -> None:
        call = self.open_calls.pop(entry.call_id or "", None)
        outcome = entry.outcome or "unknown"
        mark = _MARKS.get(outcome) or (f"○ {outcome.replace('_', ' ')}:", "yellow")
        lines = [self._fitted(Text.assemble(mark, " ", headline(call) if call else "a tool call"))]
        if call and not self._brief:
            lines.append(Text(f"  {visible(call.arguments)}", "dim"))
        output = visible(entry.text).rstrip().splitlines()
        if self.keeps_output:
            lines += map(Text, output)
        else:
            lines += [self._fitted(Text(f"  │ {line}", "dim")) for line in output]
        self.block(lines, is_call=True)

    def _compaction(self, entry: Entry) -> None:
        sizes = (
            f": {entry.tokens_before:,} → {entry.tokens_after or 0:,} tokens" if entry.tokens_before else ""
        )
        self.note(f"── Compacted{sizes} ──", "magenta")
        if entry.summary and not self._brief:
            self.note(entry.summary)

    def _fitted(self, line: Text) -> Text:
        if self._brief and self.console.is_terminal:
            line.expand_tabs()
            line.truncate(self.console.width, overflow="ellipsis")
        return line


def is_for_the_user(entry: Entry) -> bool:
    """A chat leaves out what the server tells the model, such as the rules of plan mode."""
    return entry.role in (None, "user")


def read_turns(client: Client, session_id: str, turns: int | None) -> Entries:
    """The entries of the last `turns`, or all of them."""
    entries = client.list_entries(session_id, limit=None if turns else _PAGE)
    while entries.has_more and not (turns and len(_turn_starts(entries.data)) > turns):
        older = client.list_entries(session_id, before=entries.data[0].id, limit=_PAGE)
        entries.data = older.data + entries.data
        entries.has_more = older.has_more
    starts = _turn_starts(entries.data)
    if turns and len(starts) > turns:
        entries.data = entries.data[starts[-turns] :]
        entries.has_more = True
    return entries


def _turn_starts(entries: list[Entry]) -> list[int]:
    """A run's later inputs, such as steering, start no turn. An imported input may have no run."""
    starts: dict[str, int] = {}
    for index, entry in enumerate(entries):
        if entry.kind == "user":
            starts.setdefault(entry.run_id or entry.id, index)
    return [*starts.values()]
