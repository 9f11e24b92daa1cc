"""Any Python function as a grounder."""

import importlib
import math
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tqdm import tqdm

from mmvg_curri.apis.configs import look_for_modules_in
from mmvg_curri.datasets.predictions import signs_of_misreading
from mmvg_curri.evaluation.probes import UNCHANGED, Answers, Sample
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils.errors import UserError, first_line, warn

# From a video's (T, D) clips as stored, its duration in seconds and a sentence, to moments as
# (start, end, score), in seconds and with the higher score the better.
GroundingFunction = Callable[[np.ndarray, float, str], Iterable[Any]]


def import_function(name: str) -> GroundingFunction:
    """The function that ``module:name`` names. The module may lie in the working folder."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute or "/" in module:
        raise UserError(f"{name}: name a function as module:name, such as my_model:ground")
    look_for_modules_in(Path.cwd())
    importlib.invalidate_caches()
    try:
        loaded = importlib.import_module(module.removesuffix(".py"))
    except Exception as error:  # A user's module can fail in any way.
        raise UserError(f"{name}: cannot import {module}: {_cause(error)}") from error
    found: Any = loaded
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise UserError(
            f"{name}: {getattr(loaded, '__file__', module)} has no function {attribute}"
        )
    return found


def answer_with(
    function: GroundingFunction, samples: Iterable[Sample], where: str, kept: int = 10
) -> Answers:
    """Call `function` on each (query, stored streams) pair, and check what it gives."""
    queries, answers = [], []
    for query, streams in tqdm(samples, where, unit=" queries", delay=3, mininterval=1):
        place = f"{where}, query {query.qid!r}"
        try:
            # A copy, since the function may work in place.
            result = function(np.concatenate(streams, axis=1), query.duration, query.sentence)
        except Exception as error:  # A user's function can fail in any way.
            raise UserError(f"{place}: {_cause(error)}") from error
        queries.append(query)
        answers.append(_checked(result, place)[:kept])
    check_seconds(queries, answers, where)
    if where.endswith(f"({UNCHANGED})"):
        for sign in signs_of_misreading(queries, answers):
            warn(f"{where}: {sign}")
    return queries, answers


def check_seconds(queries: list[Query], answers: list[Ranked], where: str) -> None:
    """Refuse answers that all lie within 0 to 1, where the labels do not."""
    ends = [moment[1] for moments in answers for moment in moments]
    if len(ends) >= 10 and 0 < max(ends) <= 1 < median(q.windows[0][1] for q in queries) / 2:
        raise UserError(
            f"{where}: every answer ends by 1, so they look like shares of the video; "
            "multiply by the duration to give seconds"
        )


def _checked(result: Any, where: str) -> Ranked:
    try:
        moments = [[float(start), float(end), float(score)] for start, end, score in result]
    except (TypeError, ValueError, RuntimeError):
        found = " ".join(repr(result).split())
        raise UserError(
            f"{where}: expected a list of (start, end, score), got {found:.60}"
        ) from None
    for moment in moments:
        if not all(map(math.isfinite, moment)):
            raise UserError(f"{where}: the moment {moment} holds NaN or infinity")
    return sorted(moments, key=lambda moment: -moment[2])


def _cause(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = frame.filename == __file__ or frame.filename.startswith("<frozen")
    place = "" if ours else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {first_line(error)}{place}"
