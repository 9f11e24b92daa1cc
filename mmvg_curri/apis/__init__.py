"""What the commands do, callable from Python."""

from mmvg_curri.apis.ablation import sweep
from mmvg_curri.apis.auditing import audit, write_probes
from mmvg_curri.apis.configs import load_config
from mmvg_curri.apis.runs import build_runner, test, train
from mmvg_curri.audit.probe_files import ProbePredictions
from mmvg_curri.inference.inferencer import Answer, EncodedVideo, GroundingInferencer

__all__ = ["build_runner", "load_config", "sweep", "test", "train"]
# Released here, before `audit` and `inference` were packages.
__all__ += ["Answer", "EncodedVideo", "GroundingInferencer"]
__all__ += ["ProbePredictions", "audit", "write_probes"]
