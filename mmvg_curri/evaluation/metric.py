"""The metrics as MMEngine's evaluator takes them."""

from collections.abc import Sequence
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from mmvg_curri.datasets.predictions import write_predictions
from mmvg_curri.evaluation.recall import RANKS, THRESHOLDS, mean_scores, query_scores


@METRICS.register_module()
class DiscountedRecall(BaseMetric):
    """R@n, dR@n and mIoU in percent. See `query_scores` for the options.

    Args:
        dump: A file to write the predictions to.
    """

    default_prefix = ""

    def __init__(
        self,
        ranks: Sequence[int] = RANKS,
        thresholds: Sequence[float] = THRESHOLDS,
        clip: bool = True,
        inclusive: bool = False,
        dump: str | None = None,
        prefix: str | None = None,
    ) -> None:
        # "gpu" gathers through the process group, whatever its backend, and needs no shared disk.
        super().__init__(collect_device="gpu", prefix=prefix)
        self.ranks, self.thresholds = ranks, thresholds
        self.clip, self.inclusive, self.dump = clip, inclusive, dump

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep one result a query, so that the padding of a distributed split is trimmed."""
        self.results.extend((sample["query"], sample["moments"]) for sample in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Score (query, ranked moments in seconds) pairs."""
        queries, ranked = zip(*results, strict=True)
        if self.dump:
            write_predictions(self.dump, queries, ranked)
        return mean_scores(
            query_scores(queries, ranked, self.ranks, self.thresholds, self.clip, self.inclusive)
        )
