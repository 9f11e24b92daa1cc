"""Metrics, blind baselines, bias probes and the verdict on them."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.evaluation.baselines import BlindBaselines
    from mmvg_curri.evaluation.metric import DiscountedRecall
    from mmvg_curri.evaluation.recall import mean_scores, query_scores

__all__ = ["BlindBaselines", "DiscountedRecall", "mean_scores", "query_scores"]
__getattr__ = on_demand(__name__)
