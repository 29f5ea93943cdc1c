"""Prints results as Markdown, ready for docs/performance.md."""

import os
import platform
import sqlite3
from collections.abc import Sequence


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


def print_verdicts(verdicts: dict[str, bool]) -> None:
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED'}: {claim}")
