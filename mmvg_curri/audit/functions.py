"""Any Python function of features as a system, and reading what a function returns."""

import importlib
import math
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tqdm import tqdm

from mmvg_curri.audit.edits import UNCHANGED, Case
from mmvg_curri.audit.systems import Answers, Responses, Trial, probe
from mmvg_curri.datasets.predictions import text_of
from mmvg_curri.datasets.suspicions import signs_of_misreading
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError, first_line, warn
from mmvg_curri.utils.paths import look_for_modules_in

# From a video's (T, D) clips as stored, its duration in seconds and a sentence, to text or to
# windows in seconds: (start, end), best first, or (start, end, score), the higher the better.
GroundingFunction = Callable[[np.ndarray, float, str], Any]
_PACKAGE = str(Path(__file__).parent)


def import_function(name: str) -> Callable[..., Any]:
    """The function that ``module:name`` names. The module may lie in the working folder."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute or "/" in module:
        raise UserError(f"{name}: name a function as module:name, such as my_model:ground")
    look_for_modules_in(Path.cwd())
    importlib.invalidate_caches()
    try:
        loaded = importlib.import_module(module.removesuffix(".py"))
    except Exception as error:  # A user's module can fail in any way.
        raise UserError(f"{name}: cannot import {module}: {cause_of(error)}") from error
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
        texts = {}

        def answer(cases: Iterable[Case], split: str, kind: str) -> Answers:
            queries, answers, where = [], [], f"{name}, on {split} ({kind})"
            for query, edit in tqdm(cases, where, unit=" queries", delay=3, mininterval=1):
                # A copy, since the function may work in place.
                clips = np.concatenate(trial.media(split).render(edit), axis=1)
                try:
                    result = plain_result(self.function(clips, query.duration, query.sentence))
                except Exception as error:  # A user's function can fail in any way.
                    raise UserError(f"{where}, query {query.qid!r}: {cause_of(error)}") from error
                queries.append(query)
                answers.append(moments_of(result, query, trial, where))
                texts[split, kind, query.qid] = text_of(result)
            check_answers(queries, answers, where, warns=kind == UNCHANGED)
            return queries, answers

        responses = probe(name, trial, answer)
        responses.texts = texts
        return responses


def plain_result(result: Any) -> Any:
    """What a function returned, with arrays as lists. A generator is run to its end."""
    result = getattr(result, "moments", result)  # The inferencer's answer.
    if hasattr(result, "tolist"):
        return result.tolist()
    if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
        return result
    if isinstance(result, list | tuple):
        parts = map(plain_result, result)
        return tuple(parts) if isinstance(result, tuple) else list(parts)
    items: list[Any] = []
    generator = iter(result)
    try:
        while len(items) <= limits.MAX_YIELDS:
            items.append(plain_result(next(generator)))
    except StopIteration as end:
        if items and all(isinstance(item, str) for item in items):
            return "".join(items)  # A model that streams its words.
        return items or plain_result(end.value)
    raise UserError(f"the generator gave over {limits.MAX_YIELDS:,} items")


def moments_of(result: Any, query: Query, trial: Trial, where: str) -> Ranked:
    """A `plain_result` as ranked moments in seconds."""
    where = f"{where}, query {query.qid!r}"
    if result is not None and text_of(result) is None:
        try:
            is_pair = len(result) == 2 and not isinstance(result[0], list | tuple)
            rows = [result] if is_pair else result
            moments = [[float(value) for value in row] for row in rows if not isinstance(row, str)]
            if len(moments) < len(rows) or {*map(len, moments)} not in (set(), {2}, {3}):
                raise ValueError
        except (TypeError, ValueError, KeyError):
            found = " ".join(repr(result).split())
            raise UserError(
                f"{where}: expected a list of (start, end, score), got {found:.60}; text and "
                "(start, end) pairs are taken too"
            ) from None
        for moment in moments:
            if not all(map(math.isfinite, moment)):
                raise UserError(f"{where}: the moment {moment} holds NaN or infinity")
        result = sorted(moments, key=lambda moment: -sum(moment[2:]))[: max(trial.top_n, 10)]
    return trial.clock.moments(result, query.duration, where)


def check_answers(
    queries: list[Query], answers: list[Ranked], where: str, warns: bool = False
) -> None:
    """Refuse answers that look like shares of the video. With `warns`, name other signs too."""
    ends = [moment[1] for moments in answers for moment in moments]
    if len(ends) >= 10 and 0 < max(ends) <= 1 < median(q.windows[0][1] for q in queries) / 2:
        raise UserError(
            f"{where}: every answer ends by 1, so they look like shares of the video; "
            "multiply by the duration to give seconds, or give --unit shares"
        )
    for sign in signs_of_misreading(queries, answers) if warns else []:
        warn(f"{where}: {sign}")


def cause_of(error: Exception) -> str:
    """An error of a user's code in one line, with the place where it was raised."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    ours = frame.filename.startswith((_PACKAGE, "<frozen"))
    place = "" if ours else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {first_line(error)}{place}"
