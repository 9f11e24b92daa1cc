"""Any Python function as a system."""

import importlib
import math
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tqdm import tqdm

from mmvg_curri.audit.edits import UNCHANGED, Case
from mmvg_curri.audit.systems import Answers, Responses, Trial, probe
from mmvg_curri.datasets.predictions import signs_of_misreading
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils.errors import UserError, first_line, warn
from mmvg_curri.utils.paths import look_for_modules_in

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


@dataclass(frozen=True)
class Function:
    """A function of a video's clips, its duration and a sentence."""

    function: GroundingFunction
    paths = ()
    runs = True

    def respond(self, name: str, trial: Trial) -> Responses:
        """Call it on every case, and check what it gives."""

        def answer(cases: Iterable[Case], split: str, kind: str) -> Answers:
            queries, answers, where = [], [], f"{name}, on {split} ({kind})"
            for query, edit in tqdm(cases, where, unit=" queries", delay=3, mininterval=1):
                # A copy, since the function may work in place.
                clips = np.concatenate(trial.media(split).render(edit), axis=1)
                place = f"{where}, query {query.qid!r}"
                try:
                    result = self.function(clips, query.duration, query.sentence)
                except Exception as error:  # A user's function can fail in any way.
                    raise UserError(f"{place}: {_cause(error)}") from error
                queries.append(query)
                answers.append(_checked(result, place)[: max(trial.top_n, 10)])
            check_seconds(queries, answers, where)
            for sign in signs_of_misreading(queries, answers) if kind == UNCHANGED else []:
                warn(f"{where}: {sign}")
            return queries, answers

        return probe(name, trial, answer)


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
