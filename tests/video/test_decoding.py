import numpy as np
import pytest
from videos import grey, noise_video, write_video

from mmvg_curri import UserError
from mmvg_curri.video.decoding import FrameStream, clip_stream


def level(frame):
    return round(frame.mean() / 20)


@pytest.mark.parametrize(("suffix", "offset"), [("mp4", 0), ("mkv", 0), ("mkv", 7)])
def test_a_variable_frame_rate_is_read_by_timestamp(tmp_path, suffix, offset):
    times = [offset + time for time in (0, 0.1, 0.2, 0.3, 2.2, 2.7, 4.4, 4.65)]
    frames = FrameStream(
        write_video(tmp_path / f"a.{suffix}", [grey(20 * i) for i in range(8)], times), 1
    )
    assert [level(frame) for frame in frames] == [3, 3, 4, 5, 6]
    assert frames.duration == pytest.approx(4.9, abs=0.25)


@pytest.mark.parametrize(
    ("rotation", "corner"), [(0, (0, 0)), (90, (-1, 0)), (-90, (0, -1)), (180, (-1, -1))]
)
def test_a_phone_video_is_turned_upright(tmp_path, rotation, corner):
    picture = grey(0)
    picture[:16, :16] = 255
    # The angle is counter-clockwise, so 90 takes the top left corner to the bottom left.
    (frame,) = FrameStream(write_video(tmp_path / "a.mp4", [picture] * 4, rotation=rotation), 1)
    assert frame.shape[:2] == ((48, 32) if rotation % 180 else (32, 48))
    assert frame[corner].min() > 200


def test_clips_are_centred_and_repeat_the_ends(tmp_path):
    path = write_video(tmp_path / "a.mp4", [grey(20 * i) for i in range(12)])
    assert list(clip_stream(FrameStream(path, 4), 1, 6, level)) == [
        [0, 0, 1, 2, 3, 4],
        [3, 4, 5, 6, 7, 8],
        [7, 8, 9, 10, 11, 11],
    ]
    assert list(clip_stream(FrameStream(path, 4), 1, 2, level)) == [[1, 2], [5, 6], [9, 10]]


def test_one_frame_gives_one_clip(tmp_path):
    path = write_video(tmp_path / "a.mp4", [grey(40)])
    assert list(clip_stream(FrameStream(path, 1), 1, 1, level)) == [[2]]


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_cut_off_file_is_not_taken_for_a_short_one(tmp_path, name, options):
    path = noise_video(tmp_path / name, 10, **options)
    assert np.shape(list(FrameStream(path, 1))) == (10, 32, 48, 3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=f"{name}: (cut off|cannot decode)"):
        list(FrameStream(path, 1))
