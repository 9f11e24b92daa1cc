"""Telling the user, at each validation, whether the model has begun to watch the video."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmvg_curri.datasets.batch import from_all_ranks
from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.evaluation.baselines import BlindBaselines
from mmvg_curri.evaluation.metric import own_metrics
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.moments.iou import temporal_iou
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils import compat

METRIC = "R1@0.5"
BLIND, SHUFFLED = f"{METRIC}-blind", f"{METRIC}-shuffled"
# An answer has stayed if its IoU with the one for the shuffled video is above the first.
_SAME_IOU, _MOST_STAYING = 0.7, 0.75


@HOOKS.register_module()
class WatchHook(Hook):
    """Logs val's R1@0.5 beside the best blind baseline's and its own on shuffled clips.

    It warns where shuffling leaves most answers in place. Our commands add it to every run.

    Attributes:
        figures: Those of the latest validation.
    """

    # After the line of the validation.
    priority = "LOW"

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self._blind: tuple[float, str] | None = None
        self._answers: list[list[tuple[Query, Ranked, Ranked]]] = []

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """Answer the batch again, with its clips shuffled."""
        clips = data_batch["inputs"]
        order = torch.randperm(clips.shape[1], generator=torch.Generator().manual_seed(batch_idx))
        again = grounder_of(runner).val_step({**data_batch, "inputs": clips[:, order]})
        pairs = zip(outputs, again, strict=True)
        self._answers.append([(a["query"], a["moments"][:1], b["moments"][:1]) for a, b in pairs])

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        """Log the three scores."""
        answers, self._answers = from_all_ranks(self._answers, lambda row: row[0].qid), []
        queries, true, shuffled = zip(*answers, strict=True)
        blind, name = self._blind = self._blind or self._best_blind(runner)
        score, fallen = (self._score(runner, queries, ranked) for ranked in (true, shuffled))
        self.figures = {METRIC: score, BLIND: blind, SHUFFLED: fallen}
        step = runner.epoch or runner.iter if compat.is_training_run(runner) else 0
        runner.visualizer.add_scalars({BLIND: blind, SHUFFLED: fallen}, step=step)
        runner.logger.info(
            f"  {METRIC} {score:.1f}, best blind baseline {blind:.1f} ({name}), "
            f"shuffled {fallen:.1f}"
        )
        first, second = (
            np.array([moments[0][:2] if moments else (0, 0) for moments in ranked])
            for ranked in (true, shuffled)
        )
        if (staying := (temporal_iou(first, second) > _SAME_IOU).mean()) >= _MOST_STAYING:
            runner.logger.warning(
                f"At validation {step} the answers hardly depend on the video: {staying:.0%} "
                "stay in place when its clips are shuffled"
            )

    def _best_blind(self, runner: Runner) -> tuple[float, str]:
        train = runner.train_dataloader.dataset.queries if compat.is_training_run(runner) else []
        queries = runner.val_dataloader.dataset.queries
        baselines = BlindBaselines(train, top_n=1).by_name.items()
        return max((self._score(runner, queries, ask(queries)), name) for name, ask in baselines)

    @staticmethod
    def _score(runner: Runner, queries: Sequence[Query], ranked: Sequence[Ranked]) -> float:
        metrics = own_metrics(runner.val_evaluator)
        rules = {"clip": metrics[0].clip, "inclusive": metrics[0].inclusive} if metrics else {}
        return float(query_scores(queries, ranked, **rules)[METRIC].mean())  # type: ignore[arg-type]
