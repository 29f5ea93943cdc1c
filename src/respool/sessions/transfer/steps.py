"""Cuts a batch of an import into steps, each small enough for one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from respool.history.entries import Message
from respool.sessions.transfer.billing import Priced
from respool.transcripts.records import STEP_ROWS, TurnRecord


@dataclass(slots=True)
class Step:
    """Some turns and calls. If it `continues`, its first turn is the rest of the last step's last."""

    turns: list[TurnRecord] = field(default_factory=list)
    calls: list[Priced] = field(default_factory=list)
    continues: bool = False

    @property
    def messages(self) -> list[Message]:
        return [each.body for turn in self.turns for each in turn.entries if isinstance(each.body, Message)]


def steps_of(turns: tuple[TurnRecord, ...], calls: list[Priced]) -> list[Step]:
    """At least one. The calls come last, since they name the turns' runs."""
    steps, rows = [Step()], 0
    for turn in turns:
        for number, part in enumerate(_parts_of(turn)):
            if number or (rows and rows + part.rows > STEP_ROWS):
                steps.append(Step(continues=number > 0))
                rows = 0
            steps[-1].turns.append(part)
            rows += part.rows
    # A total is billed by its growth over what earlier imports billed, so its batch's calls stay together.
    has_total = any(call.total for call, _ in calls)
    for call in calls:
        if rows >= STEP_ROWS and not has_total:
            steps.append(Step())
            rows = 0
        steps[-1].calls.append(call)
        rows += 1
    return steps


def _parts_of(turn: TurnRecord) -> Iterator[TurnRecord]:
    """Its entries, and then its checkpoints."""
    count, parent = len(turn.entries), turn.parent
    for start in range(0, max(count + len(turn.checkpoints), 1), STEP_ROWS):
        end = start + STEP_ROWS
        entries = turn.entries[start:end]
        checkpoints = turn.checkpoints[max(start - count, 0) : max(end - count, 0)]
        yield replace(turn, parent=parent, entries=entries, checkpoints=checkpoints)
        parent = entries[-1].id if entries else parent
