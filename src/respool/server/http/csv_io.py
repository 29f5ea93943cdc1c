"""Tables as CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterable

from fastapi import Response

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_response(name: str, rows: Iterable[Iterable[object]]) -> Response:
    table = io.StringIO()
    # All text is quoted, since some spreadsheets would start a new cell at a semicolon or a tab.
    csv.writer(table, quoting=csv.QUOTE_NONNUMERIC).writerows([*map(_inert, row)] for row in rows)
    headers = {"content-disposition": f'attachment; filename="{name}.csv"'}
    return Response(table.getvalue(), media_type="text/csv", headers=headers)


def _inert(cell: object) -> object:
    if isinstance(cell, str) and cell:
        first = unicodedata.normalize("NFKC", cell[0])
        if first in _FORMULA_STARTS or first.isspace() or not first.isprintable():
            return f"'{cell}"
    return cell
