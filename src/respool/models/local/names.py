"""What a model's name means, and which of a repository's files it asks for. No I/O."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from respool.errors import SetupError

# Q4_K_M is the usual balance of size and quality. Without it, larger beats smaller.
QUANTISATIONS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16")

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<variant>.+))?")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
# Image encoders, draft heads and calibration data are published as GGUF too.
_NOT_A_CHAT_MODEL = re.compile(r"mmproj|(^|/)(mtp-|imatrix)", re.IGNORECASE)


@dataclass(frozen=True)
class HubName:
    """A model on Hugging Face."""

    repo: str
    variant: str | None = None  # a quantisation, such as Q8_0, or a file's name

    def __str__(self) -> str:
        return f"{self.repo}:{self.variant}" if self.variant else self.repo


def parse(name: str) -> HubName | Path:
    """A hub name or a path. Only the spelling decides, so it means the same in every working directory."""
    match = _HUB_NAME.fullmatch(name)
    if match and not match["repo"].lower().endswith(".gguf"):
        return HubName(match["repo"], match["variant"])
    if name.lower().endswith(".gguf") or name.startswith(("/", "./", "../", "~")):
        return Path(name)
    raise SetupError(
        f"{name!r} is not a local model: give `default`, a Hugging Face name such as "
        "owner/repo or owner/repo:Q8_0, or the path of a .gguf file."
    )


def choose_gguf(name: HubName, files: Iterable[str]) -> list[str]:
    """The files of one model, first part first. Empty when the repository has no GGUF model."""
    models = _group_parts(files)
    if not models:
        return []
    # Shortest first, so that Q4_K_M means the plain one and not a special edition of it.
    candidates = sorted(models, key=lambda model: (len(model), model))
    for variant in [name.variant] if name.variant else QUANTISATIONS:
        for model in candidates:
            if _is_variant(model, models[model], variant):
                return models[model]
    if len(models) == 1 and not name.variant:
        return models[candidates[0]]
    problem = f"has no {name.variant}" if name.variant else "has none of the usual quantisations"
    raise SetupError(f"{name.repo} {problem}: put one of these after a colon: {', '.join(sorted(models))}.")


def _group_parts(files: Iterable[str]) -> dict[str, list[str]]:
    """A large model is published in numbered parts, and llama.cpp needs them all."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.lower().endswith(".gguf") and not _NOT_A_CHAT_MODEL.search(file):
            models.setdefault(_PART.sub("", file), []).append(file)
    return models


def _is_variant(model: str, parts: list[str], variant: str) -> bool:
    if variant.lower().endswith(".gguf"):
        return any(variant in (file, PurePosixPath(file).name) for file in [model, *parts])
    # Whole words only: F16 is not BF16, and Q6_K is not Q6_K_L.
    return re.search(rf"(^|[-._/]){re.escape(variant)}[-./]", model, re.IGNORECASE) is not None
