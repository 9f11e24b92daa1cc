"""What the commands do, callable from Python."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.apis.ablation import sweep
    from mmvg_curri.apis.auditing import audit, write_probes
    from mmvg_curri.apis.configs import load_config
    from mmvg_curri.apis.inferencer import Answer, EncodedVideo, GroundingInferencer
    from mmvg_curri.apis.probe_files import ProbePredictions
    from mmvg_curri.apis.runs import build_runner, train
    from mmvg_curri.apis.testing import test

__all__ = [
    "Answer",
    "EncodedVideo",
    "GroundingInferencer",
    "ProbePredictions",
    "audit",
    "build_runner",
    "load_config",
    "sweep",
    "test",
    "train",
    "write_probes",
]
__getattr__ = on_demand(__name__)
