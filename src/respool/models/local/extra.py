"""Whether the `local` extra is there, found out without importing it."""

from importlib.util import find_spec

from respool.errors import SetupError

PACKAGES = ("gguf", "huggingface_hub", "numpy", "xllamacpp")


def is_installed() -> bool:
    return all(find_spec(package) for package in PACKAGES)


def require() -> None:
    if not is_installed():
        raise SetupError(
            "The embedded model is not installed: run `pip install 'respool[local]'`, "
            "or set RESPOOL_MODEL to a hosted model or to one on your own server."
        )
