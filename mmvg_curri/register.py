"""Importing this module puts every part into MMEngine's registries.

The root registries are the parents of MMAction2's, so the parts build through those too.
"""

from mmvg_curri import compat
from mmvg_curri.datasets import batch, dataset, sampler, toy  # noqa: F401
from mmvg_curri.engine import checkpoint_hook, curriculum, hooks, wrappers  # noqa: F401
from mmvg_curri.evaluation import metric  # noqa: F401
from mmvg_curri.models import backbones, false_negatives, grounder, moves, negatives  # noqa: F401
from mmvg_curri.models.heads import drn, scdm, tan2d  # noqa: F401
from mmvg_curri.models.text import encoder, pretrained, vocabulary  # noqa: F401
from mmvg_curri.video import extractors, recognizer  # noqa: F401

compat.mend_mmaction()
