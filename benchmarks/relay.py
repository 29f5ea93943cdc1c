"""The floor: a server on Respool's HTTP stack that forwards a chat request untouched and stores nothing."""

import argparse
import socket
from collections.abc import AsyncIterator

import aiohttp
import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

_JSON = {"Content-Type": "application/json"}


def create_app(http: aiohttp.ClientSession, upstream: str, *, stream: bool) -> Starlette:
    async def forward(request: Request) -> Response:
        reply = await http.post(f"{upstream}/chat/completions", data=await request.body(), headers=_JSON)
        if stream:
            return StreamingResponse(_chunks(reply), reply.status, media_type=reply.content_type)
        return Response(await reply.read(), reply.status, media_type=reply.content_type)

    models = Route("/v1/models", JSONResponse({"data": []}))
    return Starlette(routes=[Route("/v1/chat/completions", forward, methods=["POST"]), models])


async def _chunks(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    async with reply:
        async for chunk in reply.content.iter_any():
            yield chunk


async def serve(upstream: str, stream: bool) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        app = create_app(http, upstream, stream=stream)
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
        )
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
        await uvicorn.Server(config).serve([listener])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.relay", description=__doc__)
    parser.add_argument("upstream", help="the model's base URL")
    parser.add_argument("--stream", action="store_true", help="pass the reply on as it arrives")
    uvloop.run(serve(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
