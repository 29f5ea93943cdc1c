"""The limit on open files: the one that this process was started with, and raising it."""

import resource
from contextlib import suppress

# What children should get back: a program that uses select() breaks on a descriptor above 1,023.
INHERITED_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit(wanted: int) -> int:
    """Returns how many files may now be open, up to `wanted`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError):  # macOS has a ceiling below its hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
