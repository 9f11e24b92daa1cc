"""Epochs as passes over the training data, also under a loop that counts only steps."""

from typing import Any

from mmengine.dataset import InfiniteSampler
from mmengine.runner import IterBasedTrainLoop, Runner


def counts_steps(runner: Runner) -> bool:
    """Whether MMEngine sees the whole run as one epoch."""
    return isinstance(runner.train_loop, IterBasedTrainLoop)


def steps_an_epoch(runner: Runner) -> int:
    """The steps of one pass."""
    loader: Any = runner.train_dataloader
    # This sampler's length is the whole dataset's, not a rank's share.
    ranks = runner.world_size if isinstance(loader.sampler, InfiniteSampler) else 1
    return -(-len(loader) // ranks)


def epoch_of_step(runner: Runner, step: int) -> int:
    """The epoch that a step lies in. Both count from 1."""
    return -(-step // max(steps_an_epoch(runner), 1))


def starts_epoch(runner: Runner) -> bool:
    """Whether the coming step begins a pass that the loop does not announce."""
    return counts_steps(runner) and runner.iter % steps_an_epoch(runner) == 0
