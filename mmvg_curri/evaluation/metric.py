"""The metrics as MMEngine's evaluator takes them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from mmengine.dist import is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from mmvg_curri.datasets.batch import from_all_ranks
from mmvg_curri.datasets.predictions import write_predictions
from mmvg_curri.evaluation.lengths import metric_names, split_scores
from mmvg_curri.evaluation.protocols import OPTIONS, scoring
from mmvg_curri.evaluation.recall import notes_on, within_reach
from mmvg_curri.utils.errors import UserError


@METRICS.register_module()
class DiscountedRecall(BaseMetric):
    """R@n, dR@n, mIoU and recall by length, in percent. See `query_scores` for the options.

    Args:
        dump: A file to write the predictions to.

    Attributes:
        notes: What a reader of the last scores should know, a sentence each.
    """

    default_prefix = ""

    def __init__(
        self,
        ranks: Sequence[int] | None = None,
        thresholds: Sequence[float] | None = None,
        clip: bool | None = None,
        inclusive: bool | None = None,
        dump: str | None = None,
        prefix: str | None = None,
        protocol: str | None = None,
    ) -> None:
        super().__init__(prefix=prefix)
        self._batch_sizes: list[int] = []
        self._most_answers: int | None = None
        rules = scoring(
            protocol, ranks=ranks, thresholds=thresholds, clip=clip, inclusive=inclusive
        )
        self.ranks, self.thresholds, self.protocol = rules.ranks, rules.thresholds, rules.protocol
        self.clip, self.inclusive, self.dump = rules.clip, rules.inclusive, dump
        self.notes: list[str] = []

    @property
    def options(self) -> dict[str, Any]:
        """Its arguments for `query_scores`."""
        return {name: getattr(self, name) for name in OPTIONS}

    def names(self, most_answers: int | None = None) -> list[str]:
        """The keys that `evaluate` can give."""
        names = within_reach(dict.fromkeys(metric_names(**self.options)), most_answers)
        return [f"{self.prefix}/{name}" if self.prefix else name for name in names]

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep one result a query."""
        self._batch_sizes.append(len(data_samples))
        self._most_answers = data_samples[0].get("most_answers") if data_samples else None
        self.results.extend((sample["query"], sample["moments"]) for sample in data_samples)

    def evaluate(self, size: int) -> dict[str, float]:
        """Gather the ranks' results batch by batch, drop their padding, and score them.

        MMEngine's own version expects the ranks to take turns query by query.
        """
        rows = iter(self.results)
        batches = [list(islice(rows, count)) for count in self._batch_sizes]
        self.results.clear()
        self._batch_sizes.clear()
        results = from_all_ranks(batches, lambda row: row[0].qid)
        if len(results) < size:
            raise UserError(f"only {len(results)} of {size} queries were answered; unset drop_last")
        prefix = f"{self.prefix}/" if self.prefix else ""
        return {prefix + name: value for name, value in self.compute_metrics(results).items()}

    def compute_metrics(self, results: list) -> dict[str, float]:
        """Score (query, ranked moments in seconds) pairs."""
        queries, ranked = zip(*results, strict=True)
        if self.dump and is_main_process():
            write_predictions(self.dump, queries, ranked)
        if not queries[0].windows:
            return {}
        cuts = (self.dataset_meta or {}).get("length_cuts")
        self.notes = notes_on(queries, ranked, self._most_answers, **self.options)
        return within_reach(split_scores(queries, ranked, cuts, **self.options), self._most_answers)


def own_metrics(evaluator: Any) -> list[DiscountedRecall]:
    """Those of an evaluator's metrics that are ours."""
    return [metric for metric in evaluator.metrics if isinstance(metric, DiscountedRecall)]
