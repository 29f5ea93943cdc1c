"""`respool serve`."""

import gc
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from respool.server.serve import PreparedServer


# Not from `options.examples`, which would load the client before every start.
@click.command(
    epilog="\b\nExamples:\n  respool serve --model ollama/qwen3 --workspace-root ~/code\n"
    "  respool serve --upstream http://127.0.0.1:8000/v1 --model my-model"
)
@click.option("--data", metavar="DIR", help="Where history is kept.  [default: your user data folder]")
@click.option("--host", metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="0 picks a free one.  [default: 8484]")
@click.option("--config", metavar="FILE", type=click.Path(path_type=Path), help="A TOML file of settings.")
@click.option(
    "--upstream", metavar="URL", help="Send every model to this base URL. Its key is RESPOOL_UPSTREAM_KEY."
)
@click.option(
    "--wire",
    type=click.Choice(["chat", "anthropic", "responses"], case_sensitive=False),
    help="The upstream's protocol.  [default: chat]",
)
@click.option("--model", metavar="NAME", help="The default model, such as ollama/qwen3 or local/model.gguf.")
@click.option("--context-window", metavar="TOKENS", type=int, help="The models' window, if they do not tell.")
@click.option(
    "--workspace-root",
    "workspace_roots",
    metavar="DIR",
    multiple=True,
    help="Sessions may work in folders under this one. Can be repeated.  [default: the current folder]",
)
@click.option(
    "--sandbox",
    type=click.Choice(["off", "workspace", "offline"], case_sensitive=False),
    help="The sandbox of a session that names none.  [default: off]",
)
@click.option(
    "--database",
    metavar="URL",
    help="A PostgreSQL database, which several nodes can share.  [default: SQLite]",
)
@click.option("--exit-when-idle", "idle_seconds", type=float, hidden=True)
def serve(config: Path | None, idle_seconds: float | None, **flags: Any) -> None:
    """Serve the API and the web page. With no provider configured, download a small open model and serve that."""
    gc.disable()  # what is imported lives for good, so no collection need ever walk it
    import uvloop

    from respool.config import load_settings
    from respool.server.http import logs
    from respool.server.serve import prepare
    from respool.tracing.export import exporting

    gc.freeze()
    # A long history is thousands of objects that die with their request, so walking them is wasted.
    gc.set_threshold(10_000)
    gc.enable()
    settings = load_settings(config, **flags)
    logs.configure(settings.log_format)
    with exporting(), prepare(settings, _say, idle_seconds) as site:
        uvloop.run(_serve_until_signalled(site))


async def _serve_until_signalled(site: "PreparedServer") -> None:
    import asyncio
    import signal

    from respool.server.serve import serving
    from respool.threads import Workers

    asyncio.get_running_loop().set_default_executor(Workers())
    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with serving(site) as watch:
        if site.idle_seconds is None:
            _say(_banner(site))
        else:
            idle = asyncio.create_task(watch.unused_for(site.idle_seconds))
            idle.add_done_callback(lambda _: signalled.set())
        await signalled.wait()


def _banner(site: "PreparedServer") -> str:
    """The text printed at start. It says where the token is and never what it is, since it ends up in logs."""
    saved_token = f"export RESPOOL_TOKEN=$(cat {shlex.quote(str(site.folder.token_file))})"
    lines = [
        f"Respool is ready at {site.url}/v1",
        f"  Page   {site.link.at(site.url)}",
        f"  Model  {_describe_model(site)}",
        f"  Token  {'the one that you set' if site.settings.token else saved_token}",
        f"  Data   {f'PostgreSQL, as the node {site.db.node}' if site.db.node else site.folder.path}",
    ]
    return "\n".join(lines)


def _describe_model(site: "PreparedServer") -> str:
    name = site.router.default_model
    if name is None:
        return f"no default, so each request must name one; a bare name goes to {site.router.default_provider.name}"
    route = site.router.route(name)
    if route.provider.name == "local":
        return f"{name} ({site.embedded.describe(route.model)})"
    missing = route.provider.key_env and not route.provider.key
    return f"{name} (unusable until {route.provider.key_env} is set)" if missing else name


def _say(text: str) -> None:
    click.echo(text, err=True)
