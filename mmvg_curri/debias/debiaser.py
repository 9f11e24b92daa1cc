"""Debiasing in a training loop of one's own."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from mmvg_curri.debias import inputs, losses
from mmvg_curri.debias.batch import DebiasedBatch, draw_batch
from mmvg_curri.debias.curriculum import Curriculum
from mmvg_curri.debias.recipes import Recipe
from mmvg_curri.utils.errors import UserError

# From (M, T, D) clips, (M,) lengths and whatever else the model takes, to (M, K) logits, or to
# several such as those of start and end.
Scorer = Callable[..., Tensor | Sequence[Tensor]]


class Debiaser:
    """Applies a recipe to batches. It learns no weights, and draws from torch's generator.

    Args:
        scores: How the model's own loss reads its logits: each through a "sigmoid", or all of a
            row through one "softmax".
    """

    def __init__(self, recipe: Recipe, scores: Literal["sigmoid", "softmax"]) -> None:
        if scores not in ("sigmoid", "softmax"):
            raise UserError(f"scores must be 'sigmoid' or 'softmax', got {scores!r}")
        losses.check_kind(recipe.negative_loss)
        self.recipe, self.scores = recipe, scores
        self.curriculum = Curriculum(recipe.stages)
        self.curriculum.check([*recipe.negatives, *recipe.moves])
        self._logits_checked = False

    def fit(self, video_ids: inputs.VideoIds, sentences: Sequence[str]) -> None:
        """Show the recipe's filter all training queries, each with the id of its video."""
        if self.recipe.negative_filter is not None:
            self.recipe.negative_filter.learn(video_ids, sentences)

    def __call__(
        self,
        clips: Tensor,
        windows: Tensor,
        video_ids: inputs.VideoIds,
        epoch: int,
        lengths: Tensor | None = None,
        sentences: Sequence[str] | None = None,
    ) -> DebiasedBatch:
        """The batch to train on: moments moved, and negatives drawn.

        Args:
            clips: (B, T, D), with any padding at the end.
            windows: (B, 2) or (B, G, 2) [start, end] in shares of each row's own video, its
                padding not counted. A window of [0, 0] is padding.
            video_ids: (B,) names or numbers. Rows of one video are no negatives for each other.
            epoch: Counted from 1.
            lengths: (B,) the real clips of each row, if the batch is padded.
            sentences: The B sentences as text, for a recipe with a filter.
        """
        inputs.check_clips(clips, lengths)
        inputs.checked_windows(windows, len(clips))
        ids = inputs.numbered_ids(video_ids, len(clips))
        allowed = None
        # Also before any negative has joined, so that a mistake shows at the first step.
        if self.recipe.negative_filter is not None:
            allowed = self.recipe.negative_filter.allowed(video_ids, sentences or [])
        return draw_batch(
            clips,
            windows,
            ids,
            lengths,
            moves=self.recipe.moves.items(),
            negatives=self.recipe.negatives.items(),
            weights=self.curriculum.weights_at(epoch),
            allowed=lambda: allowed,
        )

    def negative_loss(self, batch: DebiasedBatch, score: Scorer, *text: Any) -> Tensor:
        """The weighted cost of the batch's negatives, as a scalar to add to the model's loss.

        Args:
            score: Runs the model as ``score(clips, lengths, *text)``, once a kind of negative.
                The logits of padding must be masked, with -inf or any number from -1e4 down.
            text: Tensors or lists with one row a query, such as words and their mask. `score`
                gets the rows that go with its negatives.
        """
        size, lengths = len(batch.clips), batch.lengths
        if not text or any(len(part) != size for part in text):
            raise UserError(
                f"negative_loss needs the batch's text, with {size} rows in each part; "
                f"got {[len(part) for part in text]}"
            )
        if lengths is None:
            lengths = torch.full((size,), batch.clips.shape[1])
        total = torch.zeros((), device=batch.clips.device)
        for name, drawn in batch.negatives.items():
            if len(drawn.rows):
                output = score(drawn.clips, drawn.lengths(lengths), *_take(text, drawn.rows))
                parts = [output] if isinstance(output, Tensor) else list(output)
                costs = torch.stack([self._cost(logits, len(drawn.rows)) for logits in parts])
                total = total + batch.weights[name] * costs.mean()
                self._logits_checked = True
        return total

    def _cost(self, logits: Tensor, rows: int) -> Tensor:
        if not isinstance(logits, Tensor) or logits.shape[:1] != (rows,):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else f"{logits!r:.60}"
            raise UserError(f"score must give logits of shape ({rows}, K), got {found}")
        loss = losses.sigmoid_loss if self.scores == "sigmoid" else losses.softmax_loss
        cost = loss(logits, self.recipe.negative_loss, ~(logits < losses.MASKED))
        if torch.is_grad_enabled() and not logits.requires_grad:
            raise UserError("the logits that score gives carry no gradient; do not detach them")
        form = None if self._logits_checked else losses.normalised_form(logits)
        if form and (form, self.scores) != ("log-probabilities", "softmax"):
            raise UserError(
                f"score gives {form} that sum to 1, which the negatives cannot change; give the "
                "logits before the softmax, with scores='softmax'"
            )
        return cost


def _take(parts: Sequence[Any], rows: Tensor) -> list[Any]:
    return [
        part[rows.to(part.device)] if isinstance(part, Tensor) else [part[i] for i in rows.tolist()]
        for part in parts
    ]
