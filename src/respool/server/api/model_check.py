"""The route that checks what a model can do."""

from decimal import Decimal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.config import WireName
from respool.errors import InvalidRequest
from respool.history.usage import Usage, usd_text
from respool.models.probe import Finding, is_usable
from respool.server.http.bodies import Body
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.server.http.streaming import while_connected
from respool.sessions.manage.model_check import check_model

router = APIRouter(prefix="/api", tags=["Server"], route_class=JsonRoute, dependencies=OPERATOR_ONLY)


class ModelCheckBody(Body):
    model: str = Field(min_length=1, max_length=500)
    timeout_seconds: float = Field(60, gt=0, le=3600, description="How long each call may take.")


class ModelReport(BaseModel):
    ok: bool = Field(description="Whether the model is usable: `text` and `tools` work.")
    model: str = Field(description="What the name turned out to mean.")
    url: str | None = Field(description="The provider's. Null for an embedded model.")
    wire: WireName
    context_window: int | None = Field(description="Null if it is unknown.")
    has_price: bool
    checks: list[Finding]
    calls: int = Field(description="The rows that this check added to the ledger.")
    tokens: int = Field(description="Input and output, as far as the provider reported them.")
    cost_usd: str | None = Field(description="An exact decimal; null if any call's cost is unknown.")


@router.post("/doctor/model")
async def check_a_model(request: Request, body: ModelCheckBody) -> ModelReport:
    """Make a few small real calls to one model, never to its fallbacks, and report what works."""
    check = check_model(db_of(request), node_of(request).models, body.model, body.timeout_seconds)
    checked = await while_connected(request.receive, check)  # a cancelled check still stores its charges
    if checked is None:
        raise InvalidRequest("The client disconnected.", code="client_disconnected")
    provider, charges = checked.route.provider, checked.charges
    usage = sum((each.usage for each in charges if each.usage), Usage())
    costs = [each.cost_usd for each in charges if each.cost_usd is not None]
    return ModelReport(
        ok=is_usable(checked.findings),
        model=checked.route.name,
        url=provider.url or None,
        wire=provider.wire,
        context_window=checked.window,
        has_price=checked.has_price,
        checks=checked.findings,
        calls=len(charges),
        tokens=usage.prompt + usage.output,
        cost_usd=usd_text(sum(costs, Decimal(0))) if len(costs) == len(charges) else None,
    )
