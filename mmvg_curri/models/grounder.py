"""The grounder, which composes a backbone, a text encoder and a head with what debiases them."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.optim import OptimWrapper
from mmengine.registry import MODELS
from torch import Tensor, cat, device, nn

from mmvg_curri.datasets.batch import video_rows
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.packed import PackedClips
from mmvg_curri.debias.losses import check_kind
from mmvg_curri.models import answering, fitting, training
from mmvg_curri.models.heads.base import HeadOutput
from mmvg_curri.models.standardize import Standardize
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.models.text.unknown_words import check_words
from mmvg_curri.models.training_batch import TrainingBatch
from mmvg_curri.structures import DataRecord, Query
from mmvg_curri.utils.devices import usable_device
from mmvg_curri.utils.errors import UserError


def _build_named(configs: Mapping[str, dict | None] | None) -> nn.ModuleDict:
    return nn.ModuleDict({name: MODELS.build(cfg) for name, cfg in (configs or {}).items() if cfg})


class _UnpackingPreprocessor(BaseDataPreprocessor):
    def cast_data(self, data: Any) -> Any:
        """Take packed clips too, from code that reads the runner's loaders itself."""
        return (
            data.unpack(self.device) if isinstance(data, PackedClips) else super().cast_data(data)
        )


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
        top_n: The number of moments in an answer. By default 5, or as many as are scored.
        batch_losses: Losses across the batch by name, each adding the term ``loss_<name>``.
        prior: A module that gives each window a term, which is added to the head's "logits".
            Its ``bins`` are by default the head's units.
        decoder: A module that scores the head's windows anew before they are ranked.

    Attributes:
        weights: By name, the weight of a loss or the share of rows that a move changes.
            `CurriculumLossHook` sets them. What has weight 0 is not computed.
        left_out: The names that the curriculum never brings in.
        data: What `fit_to` saw, which checkpoints record.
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
        top_n: int | None = None,
        batch_losses: Mapping[str, dict | None] | None = None,
        prior: dict | None = None,
        decoder: dict | None = None,
    ) -> None:
        super().__init__(_UnpackingPreprocessor())
        check_kind(negative_loss)
        if "in_channels" not in backbone:
            raise UserError("model.backbone needs in_channels, the width of the features")
        if any(size is not None and size < 1 for size in (top_n, chunk_size)):
            raise UserError(f"top_n and chunk_size must be 1 or more, got {top_n}, {chunk_size}")
        self.in_channels: int = backbone["in_channels"]
        self.standardize = Standardize(self.in_channels) if standardize else nn.Identity()
        self.backbone = MODELS.build(backbone)
        self.text_encoder = MODELS.build(text_encoder)
        self.head = MODELS.build(head)
        self.negatives, self.moves = _build_named(negatives), _build_named(moves)
        self.negative_filter = MODELS.build(negative_filter) if negative_filter else None
        self.negative_loss, self.chunk_size = negative_loss, chunk_size
        self.top_n, self._set_top_n = top_n or 5, top_n
        self.batch_losses = _build_named(batch_losses)
        self.prior = MODELS.build({"bins": self.head.num_units, **prior}) if prior else None
        self.decoder = MODELS.build(decoder) if decoder else None
        self.weights = dict.fromkeys([*self.negatives, *self.moves, *self.batch_losses], 0.0)
        training.check_parts(self)
        self.left_out: set[str] = set()
        self.head_checked = False
        self.data: DataRecord | None = None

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
            seconds, with the model's ``most_answers``.
        """
        if isinstance(inputs, TrainingBatch):
            return self.loss(inputs)
        if data_samples is None or mode not in ("tensor", "loss", "predict"):
            raise ValueError("expected queries, and the mode 'tensor', 'loss' or 'predict'")
        if mode == "loss":
            return self.loss(self.draw(inputs, data_samples))
        video = self.encode_video(inputs)
        output = self.score(video, self.text_encoder(data_samples), video_rows(data_samples))
        if mode == "tensor":
            return output
        ranked = self.rank(output, [query.duration for query in data_samples])
        limit = {"most_answers": self.most_answers}
        return [
            {"query": q, "moments": m, **limit} for q, m in zip(data_samples, ranked, strict=True)
        ]

    def encode_video(self, clips: Tensor) -> Tensor:
        """All the work on (V, T, D) clips that needs no query."""
        return self.head.encode_video(self.units(self.standardize(clips)))

    def units(self, *videos: Tensor) -> Tensor:
        """The backbone's (V, N, C) units for groups of standardised (V_i, T, D) clips."""
        # One call a group: joining the clips first would copy the largest tensors of a step.
        groups = [self.backbone(clips) for clips in videos if len(clips)]
        return groups[0] if len(groups) == 1 else cat(groups)

    def score(
        self,
        video: Tensor,
        text: EncodedText,
        videos: Tensor | None = None,
        sentences: Tensor | None = None,
    ) -> HeadOutput:
        """Score encoded videos against encoded sentences. Every use of the model comes here.

        Args:
            videos, sentences: (B,) the row of each pair's video and sentence, if not its own.
        """
        if videos is not None:
            video = video.index_select(0, videos.to(video.device, non_blocking=True))
        if sentences is not None:
            text = text.take(sentences.to(video.device, non_blocking=True))
        return self.head(video, text)

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The candidate windows, in shares of the video, and their scores, both in float64."""
        return answering.decode(self, output)

    def rank(
        self, output: HeadOutput, durations: Sequence[float], top_n: int | None = None
    ) -> list[list[list[float]]]:
        """Each row's best [start, end, score] after NMS, in seconds and inside the video."""
        return answering.rank(self, output, durations, top_n or self.top_n)

    def draw(self, clips: Tensor, queries: Sequence[Query]) -> TrainingBatch:
        """Apply the moves to (V, T, D) `clips`, and draw the negatives from the whole batch."""
        return training.draw(self, clips, queries)

    def loss(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """A batch's or chunk's share of each loss term."""
        return training.losses(self, batch)

    def train_step(
        self, data: Any, optim_wrapper: OptimWrapper, caller: nn.Module | None = None
    ) -> dict[str, Tensor]:
        """One optimiser step, through the distributed wrapper `caller` if there is one."""
        return training.step(self, data, optim_wrapper, caller or self)

    def fit_to(self, splits: Mapping[str, GroundingDataset]) -> None:
        """Before training, call ``fit(splits)`` on each part that takes something from the data."""
        self.data = fitting.fit(self, splits)

    def check_width(self, dataset: GroundingDataset) -> None:
        """Refuse features that the backbone cannot take."""
        clips = dataset.total_clips / len(dataset.video_ids)
        fitting.check_width(self, dataset.width, dataset.splits, clips)

    def check_words(self, dataset: GroundingDataset) -> None:
        """Warn of a split with many words that have no vector, and refuse to train on one."""
        where = f"{dataset.splits.file(dataset.split)} ({dataset.split})"
        check_words(self.text_encoder, dataset.queries, where, dataset.split == "train")

    def answer_for(self, scored: int) -> None:
        """Give as many moments as a metric scores, unless the config has set `top_n`."""
        self.top_n = self._set_top_n or max(self.top_n, scored)

    @property
    def most_answers(self) -> int:
        """The highest rank that its answers can fill."""
        return min(self.top_n, self.head.most_answers or self.top_n)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        """As any module, but it stays off an Apple GPU, which MMEngine's runner would choose."""
        if args and isinstance(args[0], str | device) and device(args[0]).type == "mps":
            args = usable_device(args[0]), *args[1:]
        return super().to(*args, **kwargs)

    def init_weights(self) -> None:
        """Let parts that have their own initialisation run it."""
        # MMEngine's version also logs every parameter, and logs even without an init_cfg.
        for part in self.children():
            if callable(initialize := getattr(part, "init_weights", None)):
                initialize()
