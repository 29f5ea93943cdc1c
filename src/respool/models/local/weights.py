"""From a model's name to a GGUF file on this machine."""

import errno
import os.path
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from respool.errors import SetupError, how_to_install
from respool.models.local import cache, header, names
from respool.models.local.names import HubName

PACKAGES = ("gguf", "huggingface_hub", "numpy", "xllamacpp")  # the `local` extra


def is_installed() -> bool:
    """Whether the `local` extra is there, found out without importing it."""
    return all(find_spec(package) for package in PACKAGES)


def require_extra() -> None:
    if not is_installed():
        raise SetupError(
            f"The embedded model is not installed. {how_to_install('local')} "
            "Or set RESPOOL_MODEL to a hosted model or to one on your own server."
        )


DEFAULT = "default"
# Apache-2.0, trained for tool use, 2.7 GB, and its window costs little memory.
PREFERRED_MODEL = "unsloth/Qwen3.5-4B-GGUF:Q4_K_M"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_SMOLLM2 = re.compile(r"SmolLM2-(135M|360M|1\.7B)-Instruct", re.IGNORECASE)

Say = Callable[[str], None]


@dataclass(frozen=True)
class Weights:
    """A GGUF file that is ready to load."""

    name: str  # never `default`: fetching this name gives the same weights
    path: Path
    is_demo: bool = False
    chat_template: str | None = None  # replaces the template inside the file


def fetch(name: str, say: Say) -> Weights:
    """Downloads and converts whatever is not cached yet. Blocks, with a progress bar on stderr."""
    require_extra()
    if name == DEFAULT:
        return _fetch_default(say)
    source = names.parse(name)
    path = _from_disk(source) if isinstance(source, Path) else _from_hub(source, say)
    header.check(path)
    if _SMOLLM2.search(path.name):
        # SmolLM2's own template silently drops tools.
        template = files(__package__).joinpath("chatml_with_tools.jinja").read_text("utf-8")
        return Weights(name, path, is_demo=True, chat_template=template)
    return Weights(name, path)


def _fetch_default(say: Say) -> Weights:
    try:
        return fetch(PREFERRED_MODEL, say)
    except SetupError as error:
        say(error.message)
    say(f"Falling back to {DEMO_MODEL}, a demo model: enough to try Respool, too small for real work.")
    return fetch(DEMO_MODEL, say)


def _from_disk(path: Path) -> Path:
    # Path.expanduser raises for an unknown user; this leaves a path that is then reported as missing.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def _from_hub(name: HubName, say: Say) -> Path:
    try:
        if cached := cache.lookup(name):
            return cached
        with cache.locked(name):
            path = cache.lookup(name) or _download(name, say)
            cache.remember(name, path)
            return path
    except OSError as error:
        raise SetupError(_explain_failed_write(name, error)) from error


def _download(name: HubName, say: Say) -> Path:
    from respool.models.local import hub

    listing = hub.list_files(name.repo)
    parts = names.choose_gguf(name, listing)
    if not parts:
        return _download_and_convert(name, listing, say)
    say(f"Downloading {parts[0]} from {name.repo} on Hugging Face. This happens once.")
    first, *_ = [hub.download(name.repo, part) for part in parts]
    return first


def _download_and_convert(name: HubName, listing: list[str], say: Say) -> Path:
    from respool.models.local import convert, hub

    if not set(convert.SOURCE_FILES) <= set(listing):
        raise SetupError(f"{name.repo} has no GGUF file: name a GGUF edition, often called {name.repo}-GGUF.")
    if name.variant and name.variant.upper() != "Q8_0":
        raise SetupError(f"{name.repo} has no GGUF file, and converts only to Q8_0: drop `:{name.variant}`.")
    # The small files come first, so that an unsupported model is refused before its weights download.
    config, tokenizer, tensors = convert.SOURCE_FILES
    model = convert.describe(name.repo, hub.download(name.repo, config), hub.download(name.repo, tokenizer))
    say(f"Downloading {name.repo} from Hugging Face. This happens once.")
    source = hub.download(name.repo, tensors)
    say(f"Converting {name.repo} to GGUF.")
    target = cache.converted_path(name)
    convert.write_gguf(model, source, target)
    return target


def _explain_failed_write(name: HubName, error: OSError) -> str:
    move = f"move the caches with HF_HOME and XDG_CACHE_HOME (Respool's is {cache.folder()})"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is too full for {name}: free some space, or {move}."
    return f"Cannot save {name} ({' '.join(str(error).split())}): try again, or {move}."
