"""Taking files out of zip and tar archives. No name in an archive decides a folder on disk."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from tqdm import tqdm

from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError, first_line


class _Member(NamedTuple):
    name: PurePosixPath
    size: int
    is_link: bool
    open: Callable[[], Any]


def extract(archive: Path, place_of: Callable[[PurePosixPath], Path | None], wanted: str) -> None:
    """Write each file for which `place_of` gives a place.

    Args:
        wanted: What is looked for, for the message about an archive that lacks it.
    """
    written, total = set(), 0
    for member in tqdm(_members(archive), f"unpacking {archive.name}", unit=" files", delay=3):
        if member.name.is_absolute() or ".." in member.name.parts:
            raise UserError(f"{archive}: holds {member.name}, which points outside the archive")
        if (place := place_of(member.name)) is None:
            continue
        if member.is_link or place in written:
            cause = "is a link" if member.is_link else "has the name of an earlier file"
            raise UserError(f"{archive}: {member.name} {cause}")
        if (total := total + member.size) > limits.MAX_UNPACKED_BYTES:
            raise UserError(f"{archive}: unpacks to over {limits.MAX_UNPACKED_BYTES >> 30} GiB")
        written.add(place)
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.open("wb") as target:
            _copy(archive, member, target)
    if not written:
        raise UserError(f"{archive}: holds no {wanted}")


def extract_folder(archive: Path, folder: str, out: Path) -> None:
    """Put into `out` the files at any depth below a `folder`, wherever the archive has that."""

    def place_of(name: PurePosixPath) -> Path | None:
        return out / name.name if f"/{folder}/" in f"/{name}" and name.name[0] != "." else None

    extract(archive, place_of, f"folder {folder}")


def check(archive: Path) -> None:
    """Refuse a file that is no archive, or whose list of files is cut off."""
    if not sum(1 for _ in _members(archive)):
        raise UserError(f"{archive}: the archive is empty")


_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error)


def _members(archive: Path) -> Iterator[_Member]:
    try:
        if ".zip" in archive.suffixes:
            with zipfile.ZipFile(archive) as zipped:
                for info in zipped.infolist():
                    if not info.is_dir():
                        name = PurePosixPath(info.filename.replace("\\", "/"))
                        yield _Member(name, info.file_size, False, partial(zipped.open, info))
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    if not member.isdir():
                        name, opener = PurePosixPath(member.name), partial(tar.extractfile, member)
                        yield _Member(name, member.size, not member.isfile(), opener)
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


def _copy(archive: Path, member: _Member, target: IO[bytes]) -> None:
    try:
        with member.open() as source:
            shutil.copyfileobj(source, target, 2**20)
    except _DAMAGE as error:
        raise _damaged(archive, error) from None


def _damaged(archive: Path, error: Exception) -> UserError:
    return UserError(f"{archive}: cut off, damaged or no archive ({first_line(error)})")
