import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from support import own_config, refusal, run, said
from videos import (
    noise_video,
    save_image_model,
    save_siglip,
    save_video_model,
    save_video_text_model,
    transformers,
)

from mmvg_curri import GroundingInferencer, UserError
from mmvg_curri.datasets.stores import FeatureStore
from mmvg_curri.moments.iou import temporal_iou
from mmvg_curri.utils.hub import DEFAULT_IMAGE_TEXT_MODEL, revision_of
from mmvg_curri.video.decoding import FrameStream
from mmvg_curri.video.extractors import FRAMES_AT_ONCE, Extractor, build_extractor, model_settings
from mmvg_curri.video.recognizer import recognizer_settings


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return save_image_model(tmp_path_factory.mktemp("vit"))


def test_it_goes_on_past_a_broken_file_and_skips_what_is_done(tmp_path, vit):
    video = noise_video(tmp_path / "in/sub/z.MP4", 3)
    (tmp_path / "in/broken.mp4").write_text("no video")
    command = ["extract_features", tmp_path / "in", tmp_path / "out", "--model", vit]
    first = run(*command)
    assert first.status == 1 and "broken.mp4: cannot decode" in first.err
    (tmp_path / "in/broken.mp4").unlink()
    assert run(*command).out.endswith("0 videos extracted, 1 done before, 0 broken\n")
    assert "clips_per_second=1.0, but 2.0" in refusal(*command, "--clips-per-second", 2)

    pixels = transformers.AutoImageProcessor.from_pretrained(vit)(
        list(FrameStream(video, 1)), return_tensors="pt"
    )
    direct = transformers.AutoModel.from_pretrained(vit)(**pixels).last_hidden_state.mean(dim=1)
    np.testing.assert_allclose(FeatureStore(tmp_path / "out").read("z"), direct.detach(), atol=1e-5)


def test_a_replaced_video_a_linked_folder_and_a_camcorder_are_not_passed_over(tmp_path, vit):
    video = noise_video(tmp_path / "in/a.mp4", 3)
    noise_video(tmp_path / "elsewhere/b.ts", 3).rename(tmp_path / "elsewhere/b.MTS")
    (tmp_path / "in/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "in")
    (tmp_path / "in/notes.txt").write_text("no video")
    command = ["extract_features", tmp_path / "in", tmp_path / "out", "--model", vit]
    first = said(run(*command))
    assert "2 videos extracted" in first and "those of videos: 1 (notes.txt)" in first
    before = FeatureStore(tmp_path / "out").read("a")
    noise_video(video, 3, seed=1)
    assert "1 videos extracted, 1 done before" in run(*command).out
    assert not np.array_equal(before, FeatureStore(tmp_path / "out").read("a"))


@pytest.mark.parametrize("save", [save_video_model, save_video_text_model])
def test_a_video_model_gets_whole_clips(tmp_path, save):
    folder, video = save(tmp_path / "model"), noise_video(tmp_path / "in/a.mp4", 2)
    assert run("extract_features", video.parent, tmp_path / "out", "--model", folder).status == 0
    # Four frames at 7.5 a second around 1.5 s, of a video with four a second.
    frames = [list(FrameStream(video, 4))[index] for index in (5, 5, 6, 6)]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(frames, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder)
    if save is save_video_model:
        direct = model(**pixels).last_hidden_state.mean(dim=1)
    else:
        direct = model.get_video_features(**pixels).pooler_output
    ours = FeatureStore(tmp_path / "out").read("a")
    np.testing.assert_allclose(ours[1:], direct.detach(), atol=1e-5)


def test_a_model_that_needs_other_inputs_is_refused_in_one_line(tmp_path):
    video, folder = noise_video(tmp_path / "in/a.mp4", 1), save_image_model(tmp_path / "model")
    command = ["extract_features", video.parent, tmp_path / "out", "--model", folder]
    settings = folder / "preprocessor_config.json"
    settings.write_text(settings.read_text().replace("32", "64"))
    assert "cannot serve as an extractor" in refusal(*command)
    settings.write_text('{"image_processor_type": "Siglip2ImageProcessor"}')
    assert "takes patches with pixel_attention_mask" in refusal(*command)
    assert not (tmp_path / "out").exists()


def test_a_store_holds_to_its_models_revision(tmp_path):
    video, folder = noise_video(tmp_path / "in/a.mp4", 1), save_image_model(tmp_path / "model")
    command = ["extract_features", video.parent, tmp_path / "out", "--model", folder]
    assert run(*command).status == 0
    manifest = json.loads((tmp_path / "out/store.json").read_text())
    save_image_model(folder, seed=1)
    assert f"revision={manifest['extractor']['revision']!r}" in refusal(*command)
    with pytest.raises(UserError, match="holds other weights"):
        build_extractor(manifest["extractor"], "the checkpoint")

    # A store of release 0.1.0 goes on, and claims no revision for what it already holds.
    del manifest["extractor"]["revision"]
    (tmp_path / "out/store.json").write_text(json.dumps(manifest))
    noise_video(tmp_path / "in/b.mp4", 1)
    assert "1 videos extracted, 1 done before" in run(*command).out
    assert json.loads((tmp_path / "out/store.json").read_text()) == manifest


class Numbering(Extractor):
    """Gives each frame its number, and holds the first batch until the second is prepared."""

    def __init__(self, fails_at=None):
        super().__init__(clips_per_second=4)
        self.count, self.fails_at, self.ahead = 0, fails_at, threading.Event()

    def prepare(self, frame):
        assert not torch.is_grad_enabled()
        self.count += 1
        if self.count == 2 * FRAMES_AT_ONCE:
            self.ahead.set()
        if self.count == self.fails_at:
            raise UserError("a bad frame")
        return torch.full((3, 1, 1), self.count)

    def forward(self, clips):
        assert self.ahead.wait(60)
        assert self.count <= clips.min() + 2 * FRAMES_AT_ONCE
        return clips.flatten(1)[:, :1]


def test_decoding_stays_one_batch_ahead_of_the_model(tmp_path):
    video, seconds = noise_video(tmp_path / "a.mp4", 14), []
    features, duration = Numbering().extract(video, seconds.append)
    assert features[:, 0].tolist() == list(range(1, 57)) and duration == 14
    assert seconds == [4, 8, 12, 14]
    with pytest.raises(UserError, match="a bad frame"):
        Numbering(fails_at=40).extract(video)


class Meeting(Numbering):
    """Its first two batches wait for each other."""

    thread_safe, meeting = True, threading.Barrier(2)

    def forward(self, clips):
        assert torch.get_num_threads() == 1 and not torch.is_grad_enabled()
        if clips.max() <= 8:
            self.meeting.wait(60)
        return clips.flatten(1)[:, :1]


def test_a_thread_safe_model_runs_a_lane_a_core_and_gives_the_threads_back(tmp_path):
    seconds = []
    torch.set_num_threads(2)
    try:
        features, _ = Meeting().extract(noise_video(tmp_path / "a.mp4", 5), seconds.append)
        later = ThreadPoolExecutor(1).submit(torch.get_num_threads).result()
        assert (torch.get_num_threads(), later) == (2, 2)
    finally:
        torch.set_num_threads(1)
    assert features[:, 0].tolist() == list(range(1, 21)) and seconds == [1, 2, 3, 4, 5]


def test_a_sampler_that_spreads_its_frames_is_not_read_as_a_dense_one(tmp_path):
    folder = Path(pytest.importorskip("mmaction").__file__).parent / ".mim/configs/recognition"
    config = "uniformerv2/uniformerv2-base-p16-res224_clip_8xb32-u8_kinetics400-rgb.py"
    (tmp_path / "weights.pth").touch()
    settings = recognizer_settings(Config.fromfile(folder / config), tmp_path / "weights.pth")
    assert settings["clip_frames"] / settings["frame_rate"] == 4


def test_siglip_reads_a_sentence_in_any_case_alike(tmp_path):
    extractor = build_extractor(model_settings(save_siglip(tmp_path)), "siglip")
    assert extractor._tokenizer("The Door") != extractor._tokenizer("the door")
    assert np.array_equal(extractor.encode_text("The Door"), extractor.encode_text("the door"))


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


RECOGNIZERS = {
    "tsm": ("tsm/tsm_imagenet-pretrained-r50_8xb16-1x1x8-50e_kinetics400-rgb.py", 2048),
    "tpn": ("tpn/tpn-tsm_imagenet-pretrained-r50_8xb8-1x1x8-150e_sthv1-rgb.py", 3072),
    "i3d": ("i3d/i3d_imagenet-pretrained-r50_8xb8-32x2x1-100e_kinetics400-rgb.py", 2048),
    "c3d": ("c3d/c3d_sports1m-pretrained_8xb30-16x1x1-45e_ucf101-rgb.py", 4096),
    "slowfast": ("slowfast/slowfast_r50_8xb8-4x16x1-256e_kinetics400-rgb.py", 2304),
    "tsn": ("tsn/tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb.py", 2048),
}


@pytest.mark.parametrize("name", RECOGNIZERS)
def test_a_recogniser_equals_a_direct_call_after_mmactions_own_pipeline(tmp_path, name):
    mmaction = pytest.importorskip("mmaction")
    from mmaction.datasets.transforms import CenterCrop, Resize
    from mmaction.registry import MODELS

    config, width = RECOGNIZERS[name]
    cfg = Config.fromfile(Path(mmaction.__file__).parent / ".mim/configs/recognition" / config)
    steps = {step.type: step for step in cfg.test_dataloader.dataset.pipeline}
    cropping = next(step for step in steps.values() if "crop_size" in step)
    if name != "c3d":  # Whose last layers fix its size.
        steps["Resize"].scale, cropping.crop_size = (-1, 40), 32
    cfg.dump(tmp_path / "recognizer.py")
    torch.manual_seed(0)
    backbone = MODELS.build({**cfg.model.backbone, "pretrained": None, "_scope_": "mmaction"})
    backbone.eval()
    weights = {f"backbone.{key}": value for key, value in backbone.state_dict().items()}
    # As a run saves it, and with an object that would run code if it were loaded.
    hub = {"loss": HistoryBuffer([1.0], [1]), "other": RunsCode(tmp_path / "ran")}
    torch.save({"state_dict": weights, "message_hub": hub}, tmp_path / "weights.pth")
    video = noise_video(tmp_path / "in/a.mp4", 4)
    source = ["--config", tmp_path / "recognizer.py", "--checkpoint", tmp_path / "weights.pth"]
    result = run(
        "extract_features", video.parent, tmp_path / "out", *source, "--clips-per-second", 0.25
    )
    assert result.status == 0 and not (tmp_path / "ran").exists(), result.err

    # The one clip is centred on second 2.
    length, interval = (
        steps["SampleFrames"].clip_len,
        steps["SampleFrames"].get("frame_interval", 1),
    )
    if name in ("tsm", "tpn"):  # Eight segments over four seconds.
        length, interval = 8, 15
    times = 2 + (np.arange(length) + 0.5 - length / 2) * interval / 30
    frames = list(FrameStream(video, 4))
    sample = dict(imgs=[frames[int(time * 4 + 1e-6)] for time in times], img_shape=(32, 48))
    sample = CenterCrop(cropping.crop_size)(Resize(steps["Resize"].scale)(sample))
    scaling = cfg.model.data_preprocessor
    clip = torch.tensor((np.stack(sample["imgs"]) - scaling.mean) / scaling.std).float()
    with torch.no_grad():
        output = backbone(
            clip.permute(0, 3, 1, 2) if "2D" in cfg.model.type else clip.permute(3, 0, 1, 2)[None]
        )
    parts = output if isinstance(output, tuple) else [output]
    direct = torch.cat([part.transpose(0, 1).flatten(1).mean(dim=1) for part in parts])[None]
    assert direct.shape == (1, width)
    ours = FeatureStore(tmp_path / "out").read("a")
    np.testing.assert_allclose(ours, direct, atol=1e-4 * float(direct.abs().max()))


def test_a_checkpoint_reads_videos_and_refuses_other_features(data, vit):
    config = own_config(data)
    for seed, name in enumerate("abcdef"):
        video = noise_video(data / f"videos/{name}.mp4", 30, seed)
        (data / f"features/{name}.npy").unlink()
    assert run("extract_features", video.parent, data / "features", "--model", vit).status == 0
    assert run("train", config, "--work-dir", data / "run").status == 0
    checkpoint = data / "run/best.pth"
    run("test", config, checkpoint, "--dump", data / "p.jsonl")
    tested = json.loads((data / "p.jsonl").read_text().splitlines()[-1])
    for source in (video, data / "features/f.npz"):
        asked = json.loads(
            run("predict", source, tested["query"], "--checkpoint", checkpoint, "--json").out
        )
        np.testing.assert_allclose(
            asked["pred_relevant_windows"], tested["pred_relevant_windows"], atol=1e-5
        )

    run("extract_features", video.parent, data / "other", "--model", vit, "--clips-per-second", 0.1)
    with pytest.raises(UserError, match="f.npz: made by an extractor with clips_per_second=0.1"):
        GroundingInferencer(checkpoint).encode_video(data / "other/f.npz")
    other = "test_dataloader.dataset.features=other"
    assert "made by an extractor" in refusal("test", config, checkpoint, "--cfg-options", other)


def test_the_training_free_scorer_finds_the_red_car(shared, tmp_path):
    video = shared / "data/videos/car-detection.mp4"
    result = run("predict", video, "a red car", "--json", "--picture", tmp_path / "t.png")
    row = json.loads(result.out)
    start, end, _ = row["pred_relevant_windows"][0]
    # Model-labelled: it passes from about 15 to 18 s.
    assert temporal_iou(np.array([start, end]), np.array([15, 18])) > 0.5
    assert re.fullmatch("[0-9a-f]{40}", revision_of(DEFAULT_IMAGE_TEXT_MODEL))
    assert row["training_free"] and "training-free" in result.err
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
