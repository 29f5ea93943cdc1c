"""Checking and copying the data."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from respool.server.json_io import JsonRoute, runtime_of
from respool.server.operator import OPERATOR_ONLY
from respool.server.unions import Body
from respool.sessions.doctor import Check, examine

router = APIRouter(prefix="/api", tags=["Storage"], route_class=JsonRoute, dependencies=OPERATOR_ONLY)

_CHUNK_BYTES = 2**20


class DoctorBody(Body):
    rebuild_index: bool = Field(False, description="First make the search index anew.")


class Findings(BaseModel):
    ok: bool
    checks: list[Check]


@router.post("/doctor")
async def check_data(request: Request, body: DoctorBody | None = None) -> Findings:
    """Read all that is stored, and report what is damaged."""
    checks = await examine(runtime_of(request), rebuilds_index=bool(body and body.rebuild_index))
    return Findings(ok=not any(check.faults for check in checks), checks=checks)


@router.get("/backup", response_class=StreamingResponse)
async def download_backup(request: Request) -> Response:
    """The database as it is at one moment. A folder that holds it as `respool.db` is a data folder."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "respool.db")
        await runtime_of(request).db.copy_to(copy)
        file = await asyncio.to_thread(copy.open, "rb")  # it outlives its name
    size = os.fstat(file.fileno()).st_size
    return StreamingResponse(
        _chunks(file), media_type="application/vnd.sqlite3", headers={"content-length": str(size)}
    )


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    with file:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk
