"""The two ways to rank moments: a trained grounder, and an image-text model's similarities."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmvg_curri.apis.predicting import load_grounder
from mmvg_curri.datasets.batch import in_batches
from mmvg_curri.datasets.clips import l2_normalize, resample
from mmvg_curri.models.text.pretrained import PrecomputedWords
from mmvg_curri.moments.nms import temporal_nms
from mmvg_curri.structures import DataRecord, Query
from mmvg_curri.utils.errors import UserError
from mmvg_curri.video.extractors import HuggingFaceExtractor, build_extractor

_WINDOWS_AT_ONCE = 8
# Overlapping windows find a moment twice, even with a head that needs no NMS of its own.
_OVERLAP_NMS = 0.5

# Windows of a video: each one's (start, end) in seconds, and their encodings.
Block = tuple[np.ndarray, Tensor]


class TrainedScorer:
    """A checkpoint's grounder. A video longer than any that it has met goes in windows."""

    def __init__(self, checkpoint: str | Path, device: str | None) -> None:
        self.model, meta = load_grounder(checkpoint, device=device)
        if isinstance(getattr(self.model.text_encoder, "words", None), PrecomputedWords):
            raise UserError(f"{checkpoint}: reads precomputed query features, not new sentences")
        self.data = DataRecord.from_meta(meta)
        self.extractors = self.data.extractors
        self.clips_per_second = self.data.clips_per_second
        self.width = self.model.in_channels
        self.threshold: float | None = meta.get("absent_threshold")

    @torch.no_grad()
    def encode(self, clips: np.ndarray, duration: float) -> list[Block]:
        """Do all the work on (T, D) clips that needs no sentence."""
        size = len(clips)
        if duration > self.data.longest_seconds:
            size = max(1, round(self.data.window_seconds * len(clips) / duration))
        count = math.ceil((len(clips) - size) / max(1, size // 2)) + 1
        starts = np.linspace(0, len(clips) - size, count).round().astype(int)
        device, blocks = next(self.model.parameters()).device, []
        for batch in in_batches(starts, _WINDOWS_AT_ONCE):
            windows = np.stack([resample(clips[s : s + size], self.data.num_clips) for s in batch])
            seconds = (np.array(batch)[:, None] + [0, size]) / len(clips) * duration
            blocks.append((seconds, self.model.encode_video(torch.from_numpy(windows).to(device))))
        return blocks

    @torch.no_grad()
    def rank(self, blocks: Sequence[Block], sentence: str, top_n: int) -> list[list[float]]:
        """The best [start, end, score] in seconds, the windows' answers merged by NMS."""
        text = self.model.text_encoder([Query("", "", sentence, (), 1.0)])
        moments = []
        for seconds, video in blocks:
            output = self.model.score(video, text, sentences=torch.zeros(len(video)).long())
            ranked = self.model.rank(output, np.diff(seconds)[:, 0].tolist(), top_n)
            for (offset, last), own in zip(seconds.tolist(), ranked, strict=True):
                moments += [[offset + s, min(offset + e, last), score] for s, e, score in own]
        if not moments:
            return []
        table = torch.tensor([moments], dtype=torch.float64)
        threshold = self.model.head.nms_threshold
        if threshold is None and sum(len(seconds) for seconds, _ in blocks) > 1:
            threshold = _OVERLAP_NMS
        picks = temporal_nms(table[..., :2], table[..., 2], threshold, top_n)
        return [moments[pick] for pick in picks[0].tolist() if pick >= 0]


class SimilarityScorer:
    """Needs no training: a moment is a run of frames that look like the sentence.

    The most similar frame not yet taken starts a moment, which grows while its neighbours stay
    above halfway between that peak and the video's median. Its score is the peak's cosine.
    """

    threshold = None
    clips_per_second = 1.0

    def __init__(self, name: str, device: str | None) -> None:
        name = str(Path(name).absolute()) if Path(name).is_dir() else name
        settings = {"type": "HuggingFaceExtractor", "name": name, "clips_per_second": 1.0}
        extractor = build_extractor(settings, name, device)
        if not isinstance(extractor, HuggingFaceExtractor) or not extractor.reads_text:
            raise UserError(f"{name}: without a checkpoint, an image-text model is needed")
        self.extractor, self.extractors = extractor, [settings]
        self.width = len(extractor.encode_text("a"))

    def encode(self, clips: np.ndarray, duration: float) -> tuple[np.ndarray, float]:
        """The (T, D) clips, which are already of length 1, are all that it needs."""
        return clips, duration

    def rank(self, video: tuple[np.ndarray, float], sentence: str, top_n: int) -> list[list[float]]:
        """The best [start, end, cosine] in seconds."""
        clips, duration = video
        similarity = clips @ l2_normalize(self.extractor.encode_text(sentence)[None])[0]
        return [
            [start / len(clips) * duration, end / len(clips) * duration, peak]
            for start, end, peak in peak_runs(similarity, top_n)
        ]


def peak_runs(similarity: np.ndarray, count: int) -> list[tuple[int, int, float]]:
    """Up to `count` disjoint (start, end, peak) runs of a (T,) curve, in clips, best first."""
    median, free = float(np.median(similarity)), similarity.astype(np.float64)
    runs: list[tuple[int, int, float]] = []
    while len(runs) < count and (peak := float(free.max())) >= median:
        centre = int(free.argmax())
        low = np.flatnonzero(np.concatenate([[True], free < (peak + median) / 2, [True]])) - 1
        start, end = int(low[low < centre].max()) + 1, int(low[low > centre].min())
        runs.append((start, end, peak))
        free[start:end] = -np.inf
    return runs
