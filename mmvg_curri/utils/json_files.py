"""JSON and JSON Lines, within limits, with each record's place for messages."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import numbered_lines


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, refusing deep nesting and doubled keys, which would lose a record."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            doubled = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise UserError(f"{where}: the key {doubled!r} appears twice")
        return record

    too_deep = f"{where}: JSON nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels"
    try:
        value = json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise UserError(too_deep) from None
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{where}: not valid JSON: {error}") from error
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return value
    raise UserError(too_deep)


def json_rows(path: str | Path, text: str) -> Iterator[tuple[str, Any]]:
    """Each line of JSON Lines, each item of one array, or else the one value, with its place."""
    try:
        whole = parse_json(text, str(path))
    except UserError as error:
        if getattr(error.__cause__, "msg", "") != "Extra data":
            raise
        for number, line in numbered_lines(text):
            yield f"{path}, line {number}", parse_json(line, f"{path}, line {number}")
    else:
        if isinstance(whole, list):
            yield from ((f"{path}, record {n}", row) for n, row in enumerate(whole, 1))
        else:
            yield f"{path}, line 1", whole
