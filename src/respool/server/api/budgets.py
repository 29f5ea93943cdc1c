"""Budgets."""

from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.history.budgets import WARN_AT, Budget, Period, State
from respool.history.usage import usd_text
from respool.server.api.sessions import Folder, Name
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of
from respool.server.http.ids import Listing
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.sessions.manage import budgets
from respool.sessions.manage.budgets import BudgetView

router = APIRouter(prefix="/api/budgets", tags=["Budgets"], route_class=JsonRoute, dependencies=OPERATOR_ONLY)


class BudgetLimits(Body):
    """What is left out stays as it is. Null lifts a limit."""

    max_usd: Annotated[Decimal, Field(strict=False, ge=0, le=10**12, decimal_places=12)] | None = None
    max_tokens: int | None = Field(None, ge=0, le=10**15, description="Read and written, cached or not.")
    warn_at: float = Field(WARN_AT, gt=0, le=1, description="The share from which runs carry a warning.")


class NewBudget(BudgetLimits):
    """It covers the calls that match all of `key`, `user` and `workspace`. With none, that is the whole server."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,99}$")
    key: Name | None = Field(None, description="A key's name.")
    user: Name | None = Field(None, description="An end user, or `*` for each of them apart.")
    workspace: Folder | None = Field(None, description="A folder, with all below it and their worktrees.")
    period: Period = "total"
    tz: Name = Field("UTC", description="The IANA zone in which its days begin.")


class BudgetJson(BaseModel):
    name: str
    key: str | None
    user: str | None
    workspace: str | None
    session_key: str | None = Field(description="For a budget of sessions, the key of the newest.")
    max_usd: str | None
    max_tokens: int | None
    period: Period
    tz: str
    warn_at: float
    spent_usd: str = Field(description="In this period. For `*`, by the user who has spent most.")
    spent_tokens: int
    state: State
    resets_at: int | None
    created_at: int


@router.post("")
async def create_budget(body: NewBudget, request: Request) -> BudgetJson:
    """What has been spent in its current period counts already."""
    wanted = Budget(0, **body.model_dump(exclude={"key", "user"}))
    return _json(
        await budgets.create_budget(db_of(request), wanted, body.key, body.user, idempotency_key(request))
    )


@router.get("")
async def list_budgets(request: Request) -> Listing[BudgetJson]:
    return Listing(data=[*map(_json, await budgets.list_budgets(db_of(request)))])


@router.get("/{name}")
async def get_budget(name: str, request: Request, user: str | None = None) -> BudgetJson:
    """For a budget of each user, `user` says whose figures are wanted."""
    return _json(await budgets.get_budget(db_of(request), name, user))


@router.patch("/{name}")
async def change_budget(name: str, body: BudgetLimits, request: Request) -> BudgetJson:
    return _json(await budgets.change_budget(db_of(request), name, body.model_dump(exclude_unset=True)))


@router.delete("/{name}")
async def delete_budget(name: str, request: Request) -> BudgetJson:
    return _json(await budgets.delete_budget(db_of(request), name))


def _json(view: BudgetView) -> BudgetJson:
    standing, budget = view.standing, view.standing.budget
    return BudgetJson(
        name=budget.name,
        key=view.key,
        user=view.user,
        workspace=budget.workspace,
        session_key=view.session_key,
        max_usd=None if budget.max_usd is None else usd_text(budget.max_usd),
        max_tokens=budget.max_tokens,
        period=budget.period,
        tz=budget.tz,
        warn_at=budget.warn_at,
        spent_usd=usd_text(standing.spent.usd),
        spent_tokens=standing.spent.tokens,
        state=standing.state,
        resets_at=standing.resets_at and standing.resets_at // 1000,
        created_at=budget.created_at // 1000,
    )
