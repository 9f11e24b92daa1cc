import shutil

import numpy as np
import pytest
from PIL import Image
from videos import av, grey, noise_video, write_video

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


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, rotation):
    picture = grey(0)
    picture[:16, :16] = 255
    path = write_video(tmp_path / "a.mp4", [picture] * 4, rotation=rotation, mirrored=True)
    (frame,) = FrameStream(path, 1)
    # By PyAV's documentation, the mirror comes after the turn.
    assert np.array_equal(frame > 128, np.rot90(picture, rotation // 90)[:, ::-1] > 128)


@pytest.mark.parametrize(("suffix", "rotation"), [("mp4", 0), ("mkv", 0), ("mp4", 90)])
def test_wide_pixels_are_made_square(tmp_path, suffix, rotation):
    path = write_video(tmp_path / f"a.{suffix}", [grey(9)] * 4, rotation=rotation, aspect="4/3")
    (frame,) = FrameStream(path, 1)
    assert frame.shape[:2] == ((64, 32) if rotation else (32, 64))
    with pytest.raises(UserError, match="aspect 16, past the limit"):
        list(FrameStream(write_video(path, [grey(9)] * 4, aspect=16), 1))


def test_av1_loses_no_frame_when_its_first_is_not_needed(tmp_path):
    pictures = [np.full((64, 64, 3), 5 * index, np.uint8) for index in range(40)]
    times = [1 + index / 10 for index in range(40)]
    path = write_video(tmp_path / "a.mkv", pictures, times, codec="libsvtav1")
    assert [round(frame.mean() / 5) for frame in FrameStream(path, 1)] == [5, 15, 25, 35]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp", "a.tiff", "a.avif"])
def test_a_picture_is_no_video_under_any_name(tmp_path, name):
    Image.fromarray(grey(90)).save(tmp_path / name)
    for path in (tmp_path / name, shutil.copy(tmp_path / name, tmp_path / "a.mp4")):
        with pytest.raises(UserError, match="a still picture, not a video"):
            list(FrameStream(path, 1))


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


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_skipping_unseen_frames_changes_no_picture(tmp_path, suffix):
    picture = (
        np.random.default_rng(0).integers(0, 255, (4, 6, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    pictures = [np.roll(picture, index, axis=1) for index in range(150)]
    times = np.random.default_rng(0).uniform(0.02, 0.08, 150).cumsum().tolist()
    path = write_video(tmp_path / f"a.{suffix}", pictures, times, b_frames=3)
    with av.open(path) as file:
        decoded = list(file.decode(video=0))
    assert sum(frame.pict_type == av.video.frame.PictureType.B for frame in decoded) > 50
    frames = FrameStream(path, 2)
    assert len(list(frames._showings())) < 130
    for index, ours in enumerate(frames):
        shown = [f for f in decoded if f.time - decoded[0].time <= (index + 0.5) / 2 + 1e-9][-1]
        assert np.array_equal(ours, shown.to_ndarray(format="rgb24"))


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", [grey(40)] * 4)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert [level(frame) for frame in FrameStream(path, 1)] == [2]


@pytest.mark.parametrize("suffix", ["mkv", "webm"])
def test_a_cut_off_file_with_sound_is_named(shared, suffix):
    with pytest.raises(UserError, match="cut off at"):
        list(FrameStream(shared / f"cases/inputs/videos/cut_off_with_audio.{suffix}", 1))


def test_bt709_colours_and_mpeg1_are_read_rightly(tmp_path):
    for name, codec, space in (("a.mp4", "libx264", "ITU709"), ("a.mpg", "mpeg1video", "ITU601")):
        with av.open(tmp_path / name, "w") as file:
            stream = file.add_stream(codec, rate=25, width=48, height=32)
            if space == "ITU709":
                stream.codec_context.colorspace = 1
            frame = av.VideoFrame.from_ndarray(grey(0) + np.uint8([30, 200, 60]), format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace=space)
            for frame.pts in range(25):
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        (picture,) = FrameStream(tmp_path / name, 1)
        assert picture[16, 24] == pytest.approx([30, 200, 60], abs=5)
