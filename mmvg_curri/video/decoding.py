"""Decoding a video as a stream, by timestamp."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.hub import import_extra

# A file may end this many seconds before its header says, without being taken as cut off.
_SLACK_SECONDS = 1.0
_LOOK_AHEAD = 16


class FrameStream:
    """Upright (H, W, 3) RGB frames at a fixed rate, whatever the file's own.

    Frame i is the picture on screen at (i + 0.5) / `rate` seconds. `duration`, in seconds, is
    known once all have been read.
    """

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self.rate = path, rate
        self.duration = 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        count, frame = 0, None
        for frame, until in self._showings():
            self.duration = until
            if until * self.rate > 32 * limits.MAX_CLIPS:
                raise UserError(f"{self.path}: a timestamp of {until:.0f} s is past all reason")
            picture = None
            while (count + 0.5) / self.rate < until - 1e-9:
                picture = _upright(frame) if picture is None else picture
                count += 1
                yield picture
        if frame is None or self.duration <= 0:
            raise UserError(f"{self.path}: holds no video frames")
        if count == 0:
            yield _upright(frame)

    def _showings(self) -> Iterator[tuple[Any, float]]:
        """Each frame with the second at which it leaves the screen."""
        av = import_extra("av", "video")
        try:
            with open_video(av, self.path) as file:
                if not file.streams.video:
                    raise UserError(f"{self.path}: holds no video stream")
                stream = file.streams.best("video")
                usual_gap = 1 / float(stream.guessed_rate or 25)
                origin = (file.start_time or 0) / av.time_base
                shown, since, others_end = None, -usual_gap, 0.0
                stream.codec_context.thread_type = "AUTO"
                # Other containers may stamp packets in the order of decoding, or not at all.
                stamped = file.format.name.startswith(("mov,", "matroska,"))
                for packet, later in _looking_ahead(file.demux(), stream.index):
                    if packet.stream.index != stream.index:
                        ticks = (packet.pts or 0) + (packet.duration or 0)
                        others_end = max(others_end, float(ticks * (packet.time_base or 0)))
                        continue
                    # Frames that others are built from are decoded all the same.
                    needed = not stamped or self._may_be_taken(packet, later, origin)
                    stream.codec_context.skip_frame = "DEFAULT" if needed else "NONREF"
                    for frame in packet.decode():
                        since = since + usual_gap if frame.pts is None else frame.time - origin
                        if shown is not None:
                            yield shown, since
                        shown = frame
                if shown is None:
                    return
                end = since + (float(shown.duration * stream.time_base) or usual_gap)
                stated = picture_end(file, stream, av.time_base) - origin
                # Without its own duration, the picture has the file's, which sound may fill.
                reached = end if stream.duration else max(end, others_end - origin)
                if reached < stated - _SLACK_SECONDS:
                    raise UserError(f"{self.path}: cut off at {end:.1f} s of {stated:.1f} s")
                yield shown, end
        except av.FFmpegError as error:
            cause = error.strerror or first_line(error)
            raise UserError(f"{self.path}: cannot decode it: {cause}") from None

    def _may_be_taken(self, packet: Any, later: Iterable[int], origin: float) -> bool:
        """False if one of the `later` timestamps replaces its picture before we next look."""
        follower = (
            min((pts for pts in later if pts > packet.pts), default=None) if packet.pts else None
        )
        if follower is None:
            return True
        since, until = (float(pts * packet.time_base) - origin for pts in (packet.pts, follower))
        return math.ceil((since - 1e-6) * self.rate - 0.5) <= (until + 1e-6) * self.rate - 0.5


def _looking_ahead(packets: Iterable[Any], stream: int) -> Iterator[tuple[Any, deque[int]]]:
    """Each packet, with the timestamps of those of `stream` that are stored around it."""
    waiting: deque[Any] = deque()
    around: deque[int] = deque(maxlen=2 * _LOOK_AHEAD)
    for packet in packets:
        waiting.append(packet)
        if packet.stream.index == stream and packet.pts is not None and not packet.is_discard:
            around.append(packet.pts)
        if len(waiting) > _LOOK_AHEAD:
            yield waiting.popleft(), around
    yield from ((packet, around) for packet in waiting)


def picture_end(file: Any, stream: Any, ticks_a_second: int) -> float:
    """The second at which the header says that the picture ends, or 0 if it does not say."""
    if stream.duration:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    return (file.duration or 0) / ticks_a_second


def stated_duration(path: Path) -> float:
    """The picture's seconds by the header alone, or 0 where that does not say."""
    av = import_extra("av", "video")
    try:
        with open_video(av, path) as file:
            stream = file.streams.best("video")
            if stream is None or not (stream.duration or len(file.streams) == 1):
                return 0.0
            return picture_end(file, stream, av.time_base) - (file.start_time or 0) / av.time_base
    except av.FFmpegError:
        return 0.0


def open_video(av: Any, path: Path) -> Any:
    """Open a local file with PyAV."""
    # A playlist posing as a video must not make us fetch anything.
    options = {"protocol_whitelist": "file"}
    # Before version 19, av fails on a tag that is not UTF-8 unless told otherwise.
    lenient = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    return av.open(str(path.absolute()), options=options, **lenient)


def _upright(frame: Any) -> np.ndarray:
    # Phones store the sensor's picture, and the turn that a player should give it.
    turns = round(frame.rotation / 90)
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), turns))


def clip_stream(
    frames: FrameStream, clip_rate: float, length: int, prepare: Callable[[np.ndarray], Any]
) -> Iterator[list[Any]]:
    """Clips of `length` prepared frames, clip k centred on (k + 0.5) / `clip_rate` seconds.

    The first and last frame are repeated where a clip reaches past them. Only one clip's
    frames are held at a time.
    """
    recent: deque[Any] = deque(maxlen=length)
    clips = seen = 0

    def first_frame(clip: int) -> int:
        return int(np.floor((clip + 0.5) / clip_rate * frames.rate - length / 2 + 0.5))

    def take(clip: int) -> list[Any]:
        places = np.arange(length) + first_frame(clip) - (seen - len(recent))
        return [recent[place] for place in places.clip(0, len(recent) - 1)]

    for frame in frames:
        recent.append(prepare(frame))
        seen += 1
        while first_frame(clips) + length <= seen and (clips + 0.5) / clip_rate < frames.duration:
            yield take(clips)
            clips += 1
    while clips == 0 or (clips + 0.5) / clip_rate < frames.duration - 1e-9:
        yield take(clips)
        clips += 1
