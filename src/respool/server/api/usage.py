"""What model calls have used and cost."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from respool.server.http.dependencies import db_of
from respool.server.http.json_io import JsonResponse
from respool.server.http.routing import JsonRoute
from respool.views.usage import ReportQuery, UsageGroup, UsageTotal, report_text

router = APIRouter(prefix="/api", tags=["Usage"], route_class=JsonRoute)


class UsageReport(BaseModel):
    total: UsageTotal
    groups: list[UsageGroup]


@router.get("/usage", response_model=UsageReport, responses={200: {"content": {"text/csv": {}}}})
async def get_usage(request: Request, query: Annotated[ReportQuery, Query()]) -> Response:
    """Totals from the ledger, which has one row for each real model call. `until` is exclusive."""
    text = await report_text(db_of(request), query)
    if query.format == "json":
        return Response(text, media_type=JsonResponse.media_type)
    headers = {"content-disposition": 'attachment; filename="usage.csv"'}
    return Response(text, media_type="text/csv", headers=headers)
