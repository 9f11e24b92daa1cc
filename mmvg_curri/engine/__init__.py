"""Hooks, wrappers and checkpoints for MMEngine's runner. Importing it registers them."""

from mmvg_curri.engine.checkpoint_hook import WholeCheckpointHook
from mmvg_curri.engine.curriculum_hook import CurriculumLossHook
from mmvg_curri.engine.hooks import DataSetupHook, FiniteLossHook, StepSeedHook
from mmvg_curri.engine.watch_hook import WatchHook
from mmvg_curri.engine.wrappers import CpuAmpOptimWrapper, DistributedGrounder

__all__ = ["CpuAmpOptimWrapper", "DistributedGrounder", "CurriculumLossHook", "DataSetupHook"]
__all__ += ["FiniteLossHook", "StepSeedHook", "WatchHook", "WholeCheckpointHook"]
