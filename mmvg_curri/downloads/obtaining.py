"""Obtaining items: each is fetched or made under a hidden name, checked, and only then renamed."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import pooch
from filelock import FileLock
from tqdm import tqdm

from mmvg_curri.datasets.annotations import read_annotations
from mmvg_curri.datasets.catalogue import ITEMS, LABEL_KINDS, Item
from mmvg_curri.datasets.stores import FeatureStore, read_array
from mmvg_curri.downloads import archives, making
from mmvg_curri.models.text.glove_file import check_ends
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError, first_line, warn
from mmvg_curri.utils.files import fingerprint
from mmvg_curri.utils.paths import cache_path, data_path


def download(paths: Iterable[str], mirror: str | None = None, labels_only: bool = False) -> None:
    """Put the catalogue's items at `paths` into the data folder, unless they are there.

    It goes on past an item that fails, and then names all that did.

    Args:
        mirror: The address of a server that holds a data folder. Nothing else is then asked.
        labels_only: Leave features and word vectors out.
    """
    if mirror is not None and not mirror.lower().startswith(("http://", "https://")):
        raise UserError(f"--mirror takes an address that starts with http(s)://, got {mirror!r}")
    items = [ITEMS[needed] for path in paths for needed in (path, *ITEMS[path].companions)]
    run = _Run(mirror, labels_only)
    # A second command waits, since both would write to the same hidden names.
    with FileLock(cache_path(f"download-{fingerprint(str(data_path('').resolve()))}.lock")):
        for item in items:
            if item.kind in LABEL_KINDS or not labels_only:
                run.obtain(item)
    if run.faults:
        raise UserError("\n  ".join(["the data is not complete yet:", *run.faults]))


class _NotOnServer(UserError):
    """The server answered, and has no such file."""


class _Run:
    def __init__(self, mirror: str | None, labels_only: bool) -> None:
        self.mirror, self.labels_only = mirror, labels_only
        self.faults: list[str] = []
        self._outcomes: dict[str, bool] = {}

    def obtain(self, item: Item) -> bool:
        """Whether the item is now in its place."""
        if item.path not in self._outcomes:
            try:
                self._outcomes[item.path] = self._obtain(item, data_path(item.path))
            except (UserError, OSError) as error:
                self._outcomes[item.path] = False
                self.faults.append(str(error))
        return self._outcomes[item.path]

    def _obtain(self, item: Item, place: Path) -> bool:
        if place.is_symlink() and not place.exists():
            raise UserError(f"{place}: is a link to nothing; mend or delete it")
        if place.exists():
            _check_present(item, place)
            return True
        place.parent.mkdir(parents=True, exist_ok=True)
        scratch = place.with_name(f".{place.name}.partial")
        try:
            origin = self._fetch(item, scratch) or self._make(item, scratch)
            if origin is None:
                return False
            _check_new(item, scratch, origin)
            if place.exists():
                raise UserError(f"{place}: appeared meanwhile, and is kept")
            scratch.rename(place)
        finally:
            _remove(scratch)
        print(f"got {place}")
        return True

    def _fetch(self, item: Item, scratch: Path) -> str | None:
        """The address that it came from, or None if it has to be made."""
        if item.kind == "parts" or (item.by_hand and not self.mirror):
            raise UserError(_by_hand(item))
        if not self.mirror:
            return None if item.maker else _fetch_file(item.address, scratch)
        address = f"{self.mirror.rstrip('/')}/{quote(item.path)}"
        try:
            if not item.listed_in:
                return _fetch_file(address, scratch)
            labels = [data_path(file) for file in item.listed_in if data_path(file).exists()]
            if len(labels) < len(item.listed_in):
                return None
            videos = {query.video_id for path in labels for query in _read_labels(path)}
            return _fetch_folder(address, sorted(videos), scratch)
        except _NotOnServer as error:
            if item.maker:
                return None
            raise UserError(f"{error}; {_by_hand(item)}" if item.by_hand else error) from None

    def _make(self, item: Item, scratch: Path) -> str | None:
        """What it was made from, or None if some of that is missing."""
        sources = [ITEMS[path] for path in item.made_from]
        for source in sources:
            if self.labels_only and source.kind not in LABEL_KINDS:
                if not data_path(source.path).exists():
                    raise UserError(
                        f"{item.path} is made from {source.path}, which --labels-only leaves out"
                    )
        if not all([self.obtain(source) for source in sources]):
            return None
        print(f"making {item.path}", file=sys.stderr)
        _remove(scratch)
        places = [data_path(source.path) for source in sources]
        getattr(making, item.maker)(Path(item.path).name, scratch, *places)
        return str(places[0])


def _by_hand(item: Item) -> str:
    what = f"the {making.PARTS} parts" if item.kind == "parts" else Path(item.path).name
    place = f"{'in the folder' if item.kind == 'parts' else 'at'} {data_path(item.path).absolute()}"
    return f"fetch {what} by hand from {item.address}, save that {place}, and run this again"


def _fetch_file(address: str, out: Path, progress: bool = True) -> str:
    if progress:
        print(f"fetching {address}", file=sys.stderr)
    try:
        pooch.HTTPDownloader(progress, chunk_size=2**20, timeout=60)(address, out, None)
    except OSError as error:  # Those of requests too.
        out.unlink(missing_ok=True)
        if getattr(getattr(error, "response", None), "status_code", None) == 404:
            raise _NotOnServer(f"{address}: the server has no such file") from None
        raise UserError(f"{address}: the download failed ({_root_cause(error)})") from None
    return address


def _root_cause(error: BaseException) -> str:
    while (earlier := error.__cause__ or error.__context__) is not None:
        error = earlier
    return first_line(error)


def _fetch_folder(address: str, videos: list[str], out: Path) -> str:
    """A file for each video. Those that an interrupted run has fetched are not fetched again."""
    fetched = out.with_suffix(".fetched")
    fetched.mkdir(exist_ok=True)
    present, suffixes = {path.stem for path in fetched.glob("[!.]*")}, [".npy", ".npz"]
    for video in tqdm([name for name in videos if name not in present], address, unit=" files"):
        if Path(video).name != video or video.startswith("."):
            raise UserError(f"{address}: the labels' video id {video!r} is no file name")
        for suffix in list(suffixes):
            scratch = fetched / f".partial{suffix}"
            try:
                origin = _fetch_file(f"{address}/{quote(video)}{suffix}", scratch, progress=False)
                break
            except _NotOnServer:
                suffixes.reverse()  # The next video most likely has the other suffix too.
        else:
            if any(fetched.iterdir()):
                raise UserError(f"{address}: the server has no features for video {video!r}")
            fetched.rmdir()
            raise _NotOnServer(f"{address}: the server has no such folder")
        try:
            read_array(scratch, None)
        except UserError as error:
            scratch.unlink()
            raise UserError(str(error).replace(str(scratch), origin)) from None
        scratch.rename(fetched / f"{video}{suffix}")
    _remove(out)
    fetched.rename(out)
    return address


def _check_new(item: Item, scratch: Path, origin: str) -> None:
    if item.sha256 and pooch.file_hash(str(scratch)) != item.sha256:
        raise UserError(
            f"{origin}: is not the published {item.path}, since its checksum differs "
            f"({scratch.stat().st_size} bytes, of {item.size}); it was not kept"
        )
    try:
        _open(item, scratch)
    except UserError as error:
        cause = str(error).replace(str(scratch), item.path)
        raise UserError(f"{origin}: what it gave was not kept, since {cause}") from None


def _check_present(item: Item, place: Path) -> None:
    if item.sha256 and place.is_file() and pooch.file_hash(str(place)) == item.sha256:
        print(f"has {place}")
        return
    try:
        _open(item, place)
    except UserError as error:
        raise UserError(f"{error}; it is kept, so move it away to get it anew") from None
    if item.sha256:
        warn(f"{place} differs from the published file, and is kept as it is")
    print(f"has {place}")


def _open(item: Item, path: Path) -> None:
    """Raise a `UserError` for a file that is not of its kind, or is cut off."""
    if item.kind == "labels":
        _read_labels(path)
    elif item.kind == "words":
        check_ends(path, 300)
    elif item.kind == "features":
        FeatureStore(path)  # HDF5 records its own length, and compares that on opening.
    elif item.kind == "archive":
        archives.check(path)


def _read_labels(path: Path) -> list[Query]:
    return read_annotations(path, need_durations=False)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
