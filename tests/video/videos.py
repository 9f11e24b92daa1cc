"""Small generated videos, and a tiny image model."""

from fractions import Fraction

import numpy as np
import pytest
import torch

av = pytest.importorskip("av")
transformers = pytest.importorskip("transformers")


def grey(level):
    return np.full((32, 48, 3), level, np.uint8)


def write_video(path, pictures, times=None, rotation=0, **options):
    """Picture i appears at times[i] seconds; by default four a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as file:
        height, width = pictures[0].shape[:2]
        stream = file.add_stream("libx264", rate=4, width=width, height=height, options={"bf": "0"})
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = round(1000 * (times[index] if times else index / 4))
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def noise_video(path, seconds, seed=0, **options):
    pictures = np.random.default_rng(seed).integers(0, 255, (4 * seconds, 32, 48, 3), np.uint8)
    return write_video(path, pictures, **options)


def save_image_model(folder):
    """A ViT of width 32 with random weights."""
    torch.manual_seed(0)
    sizes = dict(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    transformers.ViTModel(transformers.ViTConfig(image_size=32, **sizes)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}'
    )
    return folder
