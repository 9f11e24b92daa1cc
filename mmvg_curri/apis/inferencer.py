"""The inferencer under its released names, with every part registered."""

import mmvg_curri.register  # noqa: F401
from mmvg_curri.inference.inferencer import *  # noqa: F403
