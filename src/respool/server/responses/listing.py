"""Lists of items, a page at a time."""

import asyncio
from typing import Annotated, Literal

from fastapi import Depends, Query, Response

from respool.server.http.json_io import JsonResponse
from respool.server.responses.output import render_items
from respool.sessions.responses.items import ItemPage, Paging
from respool.text import clean


async def _paging(
    after: Annotated[
        str | None, Query(max_length=512, description="The last item of the page before.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    order: Literal["asc", "desc"] = "desc",
) -> Paging:
    return Paging(after and clean(after), limit, order == "asc")


PagingQuery = Annotated[Paging, Depends(_paging)]


async def list_reply(page: ItemPage) -> Response:
    """Items may hold images, so they are encoded in a thread. The SDK's types want the two ids to be text."""
    ids = [item.id for item in page.items] or [""]
    about = {"object": "list", "first_id": ids[0], "last_id": ids[-1], "has_more": page.has_more}
    return await asyncio.to_thread(lambda: JsonResponse(about | {"data": render_items(page.items)}))
