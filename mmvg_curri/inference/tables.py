"""Answering a user's table of videos and sentences with the inferencer."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmvg_curri.datasets.stores import ARRAY_SUFFIXES, FeatureStore
from mmvg_curri.inference.inferencer import Answer, GroundingInferencer
from mmvg_curri.structures import Query
from mmvg_curri.structures.query import UNKNOWN_DURATION, same_duration
from mmvg_curri.structures.video_ids import VideoIndex, check_names_differ
from mmvg_curri.utils.errors import UserError, some, warn
from mmvg_curri.video.editing import video_seconds
from mmvg_curri.video.folders import find_videos

# Videos are read until there are this many, or their features have this many values.
_MOST_VIDEOS, _MOST_VALUES = 64, 2**24


class Videos:
    """A folder of video files, or one feature store for each stream."""

    def __init__(self, places: Sequence[Path]) -> None:
        self.places = places
        first = places[0]
        if missing := [place for place in places if not place.exists()]:
            raise UserError(f"{missing[0]}: no such folder; name one of videos or of features")
        stored = first.is_file() or any(p.suffix.lower() in ARRAY_SUFFIXES for p in first.iterdir())
        if not stored and places[1:]:
            raise UserError(f"{first}: holds no features, so no other stream can join it")
        self.stores = [FeatureStore(place) for place in places] if stored else []
        self._files = {} if stored else {file.name: file for file in find_videos(first)[0].values()}
        self._index = VideoIndex(self._files)

    def has(self, video_id: str) -> bool:
        """Whether it can be read."""
        finders = [store.find for store in self.stores] or [self._index.find]
        return all(find(_name(video_id)) for find in finders)

    def read(self, video_id: str) -> tuple[Any, float | None]:
        """What `encode_video` takes, and the duration where a store records it."""
        name = _name(video_id)
        if not self.stores:
            return self._files[str(self._index.find(name))], None
        return [store.read(name) for store in self.stores], self.duration(video_id)

    def duration(self, video_id: str) -> float | None:
        """The seconds that a video's file or a store records."""
        name = _name(video_id)
        if not self.stores:
            return video_seconds(self._files[str(self._index.find(name))])
        return next(filter(None, (s.durations([name]).get(name) for s in self.stores)), None)


def _name(video_id: str) -> str:
    """A table may give a video's path, or its feature file's name."""
    path = Path(video_id.replace("\\", "/"))
    return path.stem if path.suffix.lower() in ARRAY_SUFFIXES else path.name


def answer_table(
    inferencer: GroundingInferencer, queries: Sequence[Query], videos: Videos, top_n: int = 5
) -> list[Answer]:
    """Each query's answer, in their order. A video is encoded once, wherever its rows stand."""
    rows: dict[str, list[int]] = {}
    for row, query in enumerate(queries):
        rows.setdefault(query.video_id, []).append(row)
    if missing := [video_id for video_id in rows if not videos.has(video_id)]:
        raise UserError(f"{videos.places[0]}: lacks videos of the table: {some(missing)}")
    check_names_differ(rows, "the table")
    _check_durations({query.video_id: query.duration for query in queries}, videos)
    for index, store in enumerate(videos.stores):
        inferencer.check_store(index, store.path)
    answers: dict[int, Answer] = {}
    assumed = []
    with tqdm(total=len(queries), unit=" queries", mininterval=0.5) as progress:
        for group in _groups(videos, list(rows)):
            given = [queries[rows[video_id][0]].duration for video_id in group]
            durations = [
                stored if stated == UNKNOWN_DURATION else stated
                for stated, (_, stored) in zip(given, group.values(), strict=True)
            ]
            try:
                sources = [source for source, _ in group.values()]
                encoded = dict(
                    zip(group, inferencer.encode_videos(sources, durations), strict=True)
                )
            except UserError as error:
                cause = str(error).replace("the array", str(videos.places[0]), 1)
                raise UserError(cause) from error
            assumed += [(name, v.duration) for name, v in encoded.items() if v.duration_is_assumed]
            asked = [row for video_id in group for row in rows[video_id]]
            their_videos = [encoded[queries[row].video_id] for row in asked]
            found = inferencer.ask(their_videos, [queries[row].sentence for row in asked], top_n)
            answers.update(zip(asked, found, strict=True))
            progress.update(len(asked))
    if assumed:
        name, seconds = assumed[0]
        warn(
            f"{len(assumed)} videos have no duration, so it is assumed from training's clips a "
            f"second, such as {seconds:.0f} s for {name!r}; give a duration column"
        )
    return [answers[row] for row in range(len(queries))]


def _check_durations(stated: Mapping[str, float], videos: Videos) -> None:
    """A wrong duration would stretch every answer."""
    recorded = {name: videos.duration(name) for name in stated if stated[name] != UNKNOWN_DURATION}
    if wrong := [
        f"{name}: {stated[name]:g} for {seconds:.1f} s"
        for name, seconds in recorded.items()
        if seconds and not same_duration(stated[name], seconds)
    ]:
        raise UserError(
            f"the table's durations contradict those in {videos.places[0]}: {some(wrong)}; give "
            "them in seconds, or leave the column out"
        )


def _groups(videos: Videos, video_ids: Sequence[str]) -> Iterator[dict[str, tuple[Any, Any]]]:
    """Features go in groups, for full batches. A video file takes long enough by itself."""
    group, values = {}, 0
    for video_id in video_ids:
        source, _ = group[video_id] = videos.read(video_id)
        values += sum(stream.size for stream in source) if videos.stores else _MOST_VALUES
        if len(group) == _MOST_VIDEOS or values >= _MOST_VALUES or video_id == video_ids[-1]:
            yield group
            group, values = {}, 0
