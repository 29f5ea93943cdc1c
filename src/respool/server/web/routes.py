"""Routes for what the page needs and the native API has no place for."""

from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, field_validator

from respool import __version__
from respool.history.ids import entry_ref
from respool.safe_json import JsonObject
from respool.server.api.run_json import outcome_json
from respool.server.http.bodies import Body
from respool.server.http.compression import compressed_json
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import SessionId, checkpoint_ref, session_ref
from respool.server.http.json_io import JsonResponse
from respool.server.http.routing import JsonRoute
from respool.server.web.renderer import Renderer
from respool.sessions.core.access import sandbox_floor
from respool.sessions.core.sandbox_modes import strictest
from respool.sessions.manage.keys import choices_of
from respool.sessions.rewind.family import family_of
from respool.sessions.rewind.landmarks import Landmark, landmarks

router = APIRouter(prefix="/web", route_class=JsonRoute, include_in_schema=False)

MAX_MARKDOWN_CHARACTERS = 200_000
MAX_LANDMARKS = 100


class MarkdownBody(Body):
    """The texts to render."""

    texts: Annotated[list[str], Field(max_length=500)]

    @field_validator("texts")
    @classmethod
    def _check_total_length(cls, texts: list[str]) -> list[str]:
        if sum(map(len, texts)) > MAX_MARKDOWN_CHARACTERS:
            raise ValueError(f"at most {MAX_MARKDOWN_CHARACTERS} characters are rendered at a time")
        return texts


@router.get("/setup")
async def get_setup(request: Request) -> Response:
    """What the page may offer. A key hears of its own folders, and not of the server's roots."""
    node, key = node_of(request), db_of(request).caller.key
    default_model = node.models.router.default_model
    floor = sandbox_floor(db_of(request).caller)
    common = {
        "version": __version__,
        "sandbox": strictest(node.settings.sandbox, floor),
        "least_sandbox": floor,
    }
    if key is None:
        roots = [str(root) for root in node.settings.workspace_roots]
        return JsonResponse({**common, "model": default_model, "roots": roots, "key": None})
    choices = choices_of(key, node.models.router)
    return JsonResponse(
        {
            **common,
            "model": default_model if choices.allows_default_model else None,
            "roots": choices.workspaces,
            "key": {
                "name": key.name,
                "is_chat_only": not choices.workspaces,
                "agents": choices.agents if choices.workspaces else [],  # an external agent needs a folder
                "must_name_model": not choices.allows_default_model,
                "model": choices.model,
            },
        }
    )


@router.post("/markdown")
async def render_markdown(body: MarkdownBody, request: Request) -> Response:
    renderer: Renderer = request.app.state.renderer
    key = db_of(request).caller.key
    blocks = await renderer.render(body.texts, key.name if key else None)
    return await compressed_json(request, orjson.Fragment(blocks))


@router.get("/sessions/{session_id}/landmarks")
async def get_landmarks(
    session_id: SessionId, entry: Annotated[list[str], Query(max_length=MAX_LANDMARKS)], request: Request
) -> Response:
    found = await landmarks(db_of(request), node_of(request).workspaces, session_id, entry)
    return await compressed_json(request, {entry_ref(each.entry_id): _landmark(each) for each in found})


@router.get("/sessions/{session_id}/family")
async def get_family(session_id: SessionId, request: Request) -> Response:
    family = await family_of(db_of(request), session_id)
    forks = [
        {"id": session_ref(fork.uid), "start_id": checkpoint_ref(fork.start_id), "merged": fork.was_merged}
        for fork in family.forks
    ]
    parent = family.merges_into
    target = parent and {"id": session_ref(parent.uid), "title": parent.title}
    apart = family.apart and family.apart.message
    return JsonResponse(
        {"forks": forks, "merges_into": target, "folder_gone": family.is_folder_gone, "apart": apart}
    )


def _landmark(landmark: Landmark) -> JsonObject:
    return {
        "before_id": landmark.before_id and checkpoint_ref(landmark.before_id),
        "outcome": landmark.run and outcome_json(landmark.run).model_dump(),
        "changed_files": landmark.changed_files,
    }
