"""The grounder: a backbone, a text encoder and a head, trained with negative videos."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri import compat
from mmvg_curri.datasets.batch import padded_shares, video_rows
from mmvg_curri.datasets.dataset import GroundingDataset, describe_data
from mmvg_curri.datasets.query import Query
from mmvg_curri.errors import UserError
from mmvg_curri.models.heads.base import HeadOutput
from mmvg_curri.models.standardize import Standardize
from mmvg_curri.models.training_batch import TrainingBatch
from mmvg_curri.moments.nms import temporal_nms

# What a negative's logit costs. The slope of "bce" stays 1 where that of "l1" fades.
NEGATIVE_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {"l1": torch.sigmoid, "bce": F.softplus}


def _build_named(configs: Mapping[str, dict | None] | None) -> nn.ModuleDict:
    return nn.ModuleDict({name: MODELS.build(cfg) for name, cfg in (configs or {}).items() if cfg})


@MODELS.register_module()
class Grounder(BaseModel):
    """Finds the moment that a sentence describes.

    Args:
        backbone: Its ``in_channels`` is the width of the features.
        negatives: Batch transforms by name, each adding the term ``loss_<name>``.
        moves: Batch transforms by name that move the true moment, applied in order.
        negative_loss: "l1", the paper's, or "bce".
        negative_filter: A module that says which videos may be a query's negative.
        standardize: Centre and scale features by the training set's statistics.
        chunk_size: The most queries that pass through the model at once in training.
        top_n: The number of moments in an answer.

    Attributes:
        weights: By name, a negative's loss weight or the share of rows that a move changes.
            `CurriculumLossHook` sets them. What has weight 0 is not computed.
        data: What `fit_to` saw, which checkpoints record; see `describe_data`.
    """

    def __init__(
        self,
        backbone: dict,
        text_encoder: dict,
        head: dict,
        negatives: Mapping[str, dict | None] | None = None,
        moves: Mapping[str, dict | None] | None = None,
        negative_loss: str = "l1",
        negative_filter: dict | None = None,
        standardize: bool = False,
        chunk_size: int | None = None,
        top_n: int = 5,
    ) -> None:
        super().__init__()
        if negative_loss not in NEGATIVE_LOSSES:
            raise UserError(f"negative_loss must be 'l1' or 'bce', got {negative_loss!r}")
        if "in_channels" not in backbone:
            raise UserError("model.backbone needs in_channels, the width of the features")
        if top_n < 1 or (chunk_size is not None and chunk_size < 1):
            raise UserError(f"top_n and chunk_size must be 1 or more, got {top_n}, {chunk_size}")
        self.in_channels: int = backbone["in_channels"]
        self.standardize = Standardize(self.in_channels) if standardize else nn.Identity()
        self.backbone = MODELS.build(backbone)
        self.text_encoder = MODELS.build(text_encoder)
        self.head = MODELS.build(head)
        self.negatives, self.moves = _build_named(negatives), _build_named(moves)
        self.negative_filter = MODELS.build(negative_filter) if negative_filter else None
        self.negative_loss, self.chunk_size, self.top_n = negative_loss, chunk_size, top_n
        self.weights = dict.fromkeys([*self.negatives, *self.moves], 0.0)
        self.data: dict[str, Any] = {}

    def init_weights(self) -> None:
        """Let parts that have their own initialisation run it."""
        # MMEngine's version also logs every parameter, and logs even without an init_cfg.
        for part in self.children():
            if callable(initialize := getattr(part, "init_weights", None)):
                initialize()

    def check_width(self, dataset: GroundingDataset) -> None:
        """Refuse features that the backbone cannot take."""
        if dataset.width != self.in_channels:
            raise UserError(
                f"{' + '.join(str(store.path) for store in dataset.stores)}: the features have "
                f"width {dataset.width}, but model.backbone.in_channels is {self.in_channels}"
            )

    def fit_to(self, splits: Mapping[str, GroundingDataset]) -> None:
        """Before training, call ``fit(splits)`` on each part that takes something from the data."""
        for dataset in splits.values():
            self.check_width(dataset)
        everything = [query for dataset in splits.values() for query in dataset.queries]
        self.data = describe_data(splits["train"], everything)
        for part in self.modules():
            if callable(fit := getattr(part, "fit", None)):
                fit(splits)

    def forward(
        self,
        inputs: Tensor | TrainingBatch,
        data_samples: Sequence[Query] | None = None,
        mode: str = "tensor",
    ) -> Any:
        """Run on (V, T, D) clips and B queries, as `collate_queries` gives them.

        Returns:
            By `mode`: "tensor", the head's output; "loss", the weighted loss terms; "predict",
            for each query a dict of the ``query`` and its ``moments``, [start, end, score] in
            seconds.
        """
        if isinstance(inputs, TrainingBatch):
            return self.loss(inputs)
        if data_samples is None or mode not in ("tensor", "loss", "predict"):
            raise ValueError("expected queries, and the mode 'tensor', 'loss' or 'predict'")
        if mode == "loss":
            return self.loss(self.draw(inputs, data_samples))
        rows = video_rows(data_samples).to(inputs.device, non_blocking=True)
        video = self.encode_video(inputs).index_select(0, rows)
        output = self.head(video, self.text_encoder(data_samples))
        if mode == "tensor":
            return output
        ranked = self.rank(output, [query.duration for query in data_samples])
        return [{"query": q, "moments": m} for q, m in zip(data_samples, ranked, strict=True)]

    def encode_video(self, clips: Tensor) -> Tensor:
        """All the work on (V, T, D) clips that needs no query."""
        return self.head.encode_video(self.backbone(self.standardize(clips)))

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The head's windows, cut to the video, and their scores, both in float64."""
        precise = {name: compat.to_float64(value.detach()) for name, value in output.items()}
        windows, scores = self.head.decode(precise)
        return windows.clamp(0, 1), scores

    def rank(
        self, output: HeadOutput, durations: Sequence[float], top_n: int | None = None
    ) -> list[list[list[float]]]:
        """Each row's best [start, end, score] after NMS, in seconds and inside the video."""
        windows, scores = self.decode(output)
        picks = temporal_nms(windows, scores, self.head.nms_threshold, top_n or self.top_n)
        rows = torch.arange(len(picks), device=picks.device)[:, None]
        shares = windows.expand(len(picks), -1, -1)[rows, picks]
        seconds = shares * shares.new_tensor(durations)[:, None, None]
        moments = torch.cat([seconds, scores[rows, picks][..., None]], dim=2).tolist()
        counts = (picks >= 0).sum(dim=1).tolist()
        return [row[:count] for row, count in zip(moments, counts, strict=True)]

    def draw(self, clips: Tensor, queries: Sequence[Query]) -> TrainingBatch:
        """Apply the moves to (V, T, D) `clips`, and draw the negatives from the whole batch."""
        video_ids, windows = video_rows(queries), padded_shares(queries)
        clips = self.standardize(clips)
        clips = clips.index_select(0, video_ids.to(clips.device, non_blocking=True))
        for name, move in self.moves.items():
            if self.weights[name] >= 1:
                clips, windows = move(clips, windows)
            elif self.weights[name] > 0:
                rows = (torch.rand(len(queries)) < self.weights[name]).nonzero()[:, 0]
                clips[rows], windows[rows] = move(clips[rows], windows[rows])
        active = {name: kind for name, kind in self.negatives.items() if self.weights[name] > 0}
        allowed = self.negative_filter(queries) if active and self.negative_filter else None
        negatives = {name: kind(clips, video_ids, allowed) for name, kind in active.items()}
        counts = {name: len(drawn.rows) for name, drawn in negatives.items()}
        windows = windows.to(clips, non_blocking=True)
        return TrainingBatch(clips, queries, windows, negatives, len(queries), counts)

    def loss(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """A batch's or chunk's share of each loss term, from one pass of the head."""
        drawn = batch.negatives.values()
        videos = [batch.clips, *(negatives.clips for negatives in drawn)]
        rows = torch.cat([torch.arange(len(batch.clips)), *(negatives.rows for negatives in drawn)])
        units = torch.cat([self.backbone(clips) for clips in videos if len(clips)])
        text = self.text_encoder(batch.queries).take(rows.to(units.device, non_blocking=True))
        output = self.head(self.head.encode_video(units), text)
        output = {name: value.to(batch.windows.dtype) for name, value in output.items()}
        true = {name: value[: len(batch.clips)] for name, value in output.items()}
        terms = self.head.loss(true, batch.windows)
        losses = {name: values.sum() / batch.size for name, values in terms.items()}
        false_logits = output["logits"].split([len(clips) for clips in videos])[1:]
        for name, logits in zip(batch.negatives, false_logits, strict=True):
            cost = NEGATIVE_LOSSES[self.negative_loss](logits).mean(dim=1).sum()
            losses[f"loss_{name}"] = self.weights[name] * cost / max(batch.counts[name], 1)
        return losses

    def train_step(
        self, data: Any, optim_wrapper: OptimWrapper, caller: nn.Module | None = None
    ) -> dict[str, Tensor]:
        """One optimiser step, in chunks whose gradients add up to the whole batch's.

        Args:
            caller: The distributed wrapper to run through, if any.
        """
        caller = caller or self
        data = self.data_preprocessor(data, True)
        chunks = self.draw(data["inputs"], data["data_samples"]).chunks(self.chunk_size)
        logged: dict[str, Tensor] = {}
        for chunk in chunks:
            last = chunk is chunks[-1]
            with compat.gradient_sync(caller, enabled=last):
                with optim_wrapper.optim_context(caller):
                    total, terms = self.parse_losses(caller(chunk, mode="loss"))
                if last:
                    optim_wrapper.update_params(total)
                else:
                    compat.backward_within_step(optim_wrapper, total)
            logged = {name: logged.get(name, 0) + value.detach() for name, value in terms.items()}
        return logged
