"""The turns behind a file and its lines."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from respool.history.ids import entry_ref
from respool.history.runs import Notice
from respool.history.usage import usd_text
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import run_ref, session_ref
from respool.server.http.json_io import JsonResponse
from respool.server.http.routing import JsonRoute
from respool.sessions.rewind import why
from respool.sessions.rewind.file_turns import FileTurn
from respool.workspace.changes import shown

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)

MAX_PATH_LENGTH = 4096


class WhyLines(BaseModel):
    start: int
    end: int
    origin: why.Origin = Field(description="`unknown` where snapshots are missing.")
    turn: int | None = Field(description="An index into `turns`.")
    run_id: str | None
    text: list[str] = Field(description="Without line ends.")


class WhyTurn(BaseModel):
    run_id: str | None = Field(description="Null if its session was deleted.")
    session_id: str | None
    session_title: str | None
    entry_id: str | None = Field(description="Its prompt's place in the session.")
    prompt: str | None = Field(description="The middle of a long one is left out.")
    agent: str
    model: str | None
    created_at: int
    cost_usd: str | None = Field(
        description="Of the whole turn. An exact decimal; null if no call has a price."
    )
    calls_without_price: int
    change: Literal["added", "modified", "deleted", "renamed"]
    renamed_from: str | None
    line_count: int | None = Field(description="How many of `lines` it wrote.")
    rolled_back: bool = Field(description="It has left its session's conversation.")
    notes: list[Notice] = Field(description="Such as why it may not be the author.")


class WhyJson(BaseModel):
    path: str
    kind: why.FileKind = Field(description="Only `text` has lines.")
    line_count: int | None
    lines: list[WhyLines]
    turns: list[WhyTurn] = Field(description="Newest first.")
    warnings: list[Notice]


@router.get("/why", response_model=WhyJson)
async def explain_file(
    request: Request,
    path: Annotated[
        str,
        Query(
            min_length=1,
            max_length=MAX_PATH_LENGTH,
            pattern=r"^[^\x00]*$",
            description="Absolute, or from the first workspace root.",
        ),
    ],
    line: Annotated[int | None, Query(ge=1, description="Only this line. The first is 1.")] = None,
    end_line: Annotated[int | None, Query(ge=1, description="And those up to this one.")] = None,
) -> Response:
    """The turns, of any session, that changed a file, and which of them wrote each line that it has now."""
    node = node_of(request)
    found = await why.explain(db_of(request), node.locks, node.workspaces, path, line, end_line)
    return await asyncio.to_thread(_render, found)


def _render(found: why.Explanation) -> Response:
    counts = found.lines_by_turn()
    has_lines = found.line_count is not None
    turns = [_turn(turn, counts[index] if has_lines else None) for index, turn in enumerate(found.turns)]
    lines = [
        WhyLines(
            start=each.start,
            end=each.start + len(each.text) - 1,
            origin=each.origin,
            turn=each.turn,
            run_id=None if each.turn is None else turns[each.turn].run_id,
            text=each.text,
        )
        for each in found.lines
    ]
    body = WhyJson(
        path=found.path,
        kind=found.kind,
        line_count=found.line_count,
        lines=lines,
        turns=turns,
        warnings=found.warnings,
    )
    return JsonResponse(body.model_dump())


def _turn(turn: FileTurn, line_count: int | None) -> WhyTurn:
    session, run = turn.session, turn.run
    return WhyTurn(
        run_id=run_ref(run.uid) if run else None,
        session_id=None if session.deleted_at else session_ref(session.uid),
        session_title=session.title,
        entry_id=entry_ref(turn.entry_id) if turn.entry_id else None,
        prompt=turn.prompt,
        agent=session.agent,
        model=turn.model,
        created_at=turn.edits[-1].span.opened_at // 1000,
        cost_usd=None if turn.cost_usd is None else usd_text(turn.cost_usd),
        calls_without_price=turn.calls_without_price,
        change=turn.change,
        renamed_from=turn.renamed_from and shown(turn.renamed_from),
        line_count=line_count,
        rolled_back=turn.is_rolled_back,
        notes=turn.notes,
    )
