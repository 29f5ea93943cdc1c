"""Downloads from Hugging Face into its usual cache, and says in one line why that failed."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, constants, errors, hf_hub_download
from huggingface_hub.utils.tqdm import tqdm

from respool.errors import SetupError
from respool.outbound import UNTRUSTED_ADVICE

# Short, because a start that is offline waits this long before it falls back to the cache.
_LISTING_TIMEOUT_SECONDS = 10
_SMALLEST_WITH_A_BAR = 10_000_000
_OR_A_PATH = "or give the path of a .gguf file"


class _ProgressBar(tqdm):
    """A download's progress. Unlike the library's bar, it skips small files and also shows, sparingly, in a log."""

    def __init__(self, *args: Any, **options: Any) -> None:
        size = options.get("total")
        options["disable"] = size is not None and 0 < size < _SMALLEST_WITH_A_BAR
        options["mininterval"] = 0.1 if sys.stderr.isatty() else 5
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]


def list_files(repo: str) -> list[str]:
    with _explained(repo):
        info = HfApi().model_info(repo, timeout=_LISTING_TIMEOUT_SECONDS, token=False)
    return [file.rfilename for file in info.siblings or []]


def download(repo: str, file: str) -> Path:
    with _explained(repo):
        return Path(hf_hub_download(repo, file, token=False, tqdm_class=_ProgressBar))


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except (
        httpx2.HTTPError,
        errors.EntryNotFoundError,
        errors.HFValidationError,
        errors.OfflineModeIsEnabled,
    ) as error:
        raise SetupError(_explain(repo, error)) from error


def _explain(repo: str, error: BaseException) -> str:
    match error:
        case errors.LocalEntryNotFoundError(__cause__=BaseException() as cause):
            return _explain(repo, cause)
        case errors.GatedRepoError():
            return f"{repo} needs a Hugging Face login: download its .gguf file yourself and give the path."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return f"Hugging Face has no public model named {repo}: check the name, {_OR_A_PATH}."
        case errors.HfHubHTTPError(response=response):
            status = response.status_code
            return f"Hugging Face would not serve {repo} (HTTP {status}): try again later, {_OR_A_PATH}."
        case errors.OfflineModeIsEnabled():
            return f"{repo} is not downloaded and HF_HUB_OFFLINE is set: unset it, {_OR_A_PATH}."
        case httpx2.ConnectError() if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return f"The certificate of {constants.ENDPOINT} is not trusted: {UNTRUSTED_ADVICE}."
        case _:
            return f"Cannot reach {constants.ENDPOINT} to download {repo}: check the network, {_OR_A_PATH}."
