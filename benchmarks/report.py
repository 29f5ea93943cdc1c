"""Prints results as Markdown, ready for docs/performance.md."""

import math
import os
import platform
import sqlite3
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from .servers import BenchmarkError

# Each claim, and whether it holds.
Verdicts = dict[str, bool]


def print_machine() -> None:
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
    )


def print_table(header: Sequence[str], *rows: Sequence[str]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    for row in (header, rule, *rows):
        print(f"| {' | '.join(map(str.ljust, row, widths))} |")
    print()


def print_verdicts(verdicts: Verdicts) -> None:
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED'}: {claim}")


def at_most(what: str, figure: float, limit: float) -> Verdicts:
    return {f"{what}: {figure:,.2f} (at most {limit:g})": figure <= limit}


def at_least(what: str, figure: float, limit: float) -> Verdicts:
    return {f"{what}: {figure:,.2f} (at least {limit:g})": figure >= limit}


def conclude(measure: Callable[[], Verdicts]) -> NoReturn:
    """The exit status says whether every claim holds."""
    print_machine()
    try:
        verdicts = measure()
    except BenchmarkError as error:
        sys.exit(str(error))
    print_verdicts(verdicts)
    sys.exit(0 if all(verdicts.values()) else 1)


def ratio(part: float, whole: float) -> float:
    """A very short run may not move the clock. Its ratio is then not a number, and meets no target."""
    return part / whole if whole > 0 else math.nan
