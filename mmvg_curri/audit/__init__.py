"""Whether a system watches the video: edits, media, systems, the verdict and the run.

A system is anything that answers queries about media. `apis.audit` makes one of a checkpoint.
"""

from mmvg_curri.audit.run import run_audit
from mmvg_curri.audit.systems import Responses, System, Trial

__all__ = ["Responses", "System", "Trial", "run_audit"]
