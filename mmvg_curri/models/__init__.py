"""The grounder and its parts. Importing this registers them, and those of `debias`."""

from mmvg_curri.models import heads, text
from mmvg_curri.models.backbones import PoolingBackbone, TemporalConvBackbone
from mmvg_curri.models.component_backbone import ComponentBackbone
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.models.heads import *  # noqa: F403
from mmvg_curri.models.projection import ProjectionBackbone, ProjectionTextEncoder
from mmvg_curri.models.text import *  # noqa: F403

__all__ = ["ComponentBackbone", "Grounder", "PoolingBackbone", "TemporalConvBackbone"]
__all__ += ["ProjectionBackbone", "ProjectionTextEncoder", *heads.__all__, *text.__all__]
