"""Reading text and JSON within limits, and writing files whole or not at all."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.paths import cache_path


def read_text(path: Path) -> str:
    """Read a UTF-8 file that is neither empty nor too large. Line ends become newlines."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    if path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise UserError(f"{path}: larger than the limit of {limits.MAX_TEXT_BYTES >> 20} MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    if not text.strip():
        raise UserError(f"{path}: the file is empty")
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers from 1."""
    # Not splitlines(): it also breaks at characters that a sentence may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, line.strip()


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
        raise UserError(f"{where}: not valid JSON: {error}") from None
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
    """Each record of JSON Lines, or of one JSON array, with its place for messages."""
    if text.lstrip().startswith("["):
        for number, row in enumerate(parse_json(text, str(path)), 1):
            yield f"{path}, record {number}", row
    else:
        for number, line in numbered_lines(text):
            yield f"{path}, line {number}", parse_json(line, f"{path}, line {number}")


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has written it without error."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def fingerprint(*parts: object) -> str:
    """A short name for `parts`, in which a path stands for its place, size and time of change."""
    described = [
        (str(part.resolve()), part.stat().st_size, part.stat().st_mtime_ns)
        if isinstance(part, Path)
        else part
        for part in parts
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:24]


def cached_file(name: str, build: Callable[[Path], None]) -> Path:
    """The cache file `name`. The first process to need it calls `build`; the others wait."""
    path = cache_path(name)
    if not path.exists():
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with whole_file(path) as scratch:
                    build(scratch)
    return path
