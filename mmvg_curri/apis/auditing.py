"""The audit: from a dataset and any systems to a report."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmvg_curri.apis import probe_files
from mmvg_curri.apis.configs import data_source, input_files, load_config, scoring_options
from mmvg_curri.apis.functions import GroundingFunction
from mmvg_curri.apis.probe_files import ProbePredictions
from mmvg_curri.apis.probing import probe_checkpoint, probe_function, stored_splits
from mmvg_curri.datasets.annotations import no_labels
from mmvg_curri.datasets.predictions import read_predictions, split_of
from mmvg_curri.datasets.splits import Splits
from mmvg_curri.evaluation import probes
from mmvg_curri.evaluation.audit import audit as compare
from mmvg_curri.evaluation.protocols import OPTIONS, scoring
from mmvg_curri.evaluation.systems import System, blind_systems, extreme_examples
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError, warn
from mmvg_curri.utils.files import check_output, write_text
from mmvg_curri.visualization.report import render_report

# A function, a checkpoint's path, prediction files (one a split), or predictions for the probes.
Audited = GroundingFunction | str | Path | Sequence[str | Path] | ProbePredictions
Tests = Mapping[str, list[Query]]


def audit(
    data: str | Path | Config | Mapping[str, str | Path],
    systems: Mapping[str, Audited] | None = None,
    *,
    out: str | Path | None = None,
    shifts: Sequence[float] | None = None,
    protocol: str | None = None,
    durations: Sequence[str | Path] = (),
) -> dict[str, Any]:
    """Score `systems` beside the blind baselines, probe them, and say whether they watch.

    Args:
        data: A config, or annotation files by split name, which serve predictions only.
        systems: By name, a function ``(clips, duration, sentence) -> [(start, end, score)]``, a
            checkpoint's path, a list of prediction files, or `ProbePredictions`.
        out: An .html file for the page. The report is written beside it, as .json.
        shifts: The seconds of noise that the shifted probe puts in front of each video.
        protocol: A benchmark's way of scoring, in place of the config's.
        durations: Files that give the videos' durations, for annotation files that do not.

    Returns:
        The report as plain data. ``report["verdicts"][name]`` has ``text`` and ``watches``.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{out}: name an .html file for the page; the JSON goes beside it")
    cfg: Config | None = None
    files: Splits
    if isinstance(data, Mapping):
        paths = {name: str(Path(file).absolute()) for name, file in data.items()}
        files = Splits(paths, None, durations=[str(Path(own).absolute()) for own in durations])
        title = Path(list(data.values())[-1]).stem
    elif durations:
        raise UserError("with a config, name the durations in its dataset.durations")
    else:
        cfg = data if isinstance(data, Config) else load_config(data)
        files, title = data_source(cfg), Path(cfg.filename or "data").stem
    systems = systems or {}
    if out is not None:
        inputs = [*(input_files(cfg) if cfg else files.paths), *_files_of(systems)]
        check_output(out, inputs, "<title>Bias audit")
        check_output(Path(out).with_suffix(".json"), inputs, '"resamples"')
    options = _options(scoring_options(cfg) if cfg else {}, protocol)
    tests = _tests(files)
    splits = {name: files.read(name) for name in files.names if files.has_labels(name)}
    top_n = scoring(**options).answers
    blind = blind_systems(splits.get("train", []), tests, top_n)
    if taken := systems.keys() & {system.name for system in blind}:
        raise UserError(f"{min(taken)!r} is a blind baseline; give the system a name of its own")
    # Files first, so that a fault in one shows before any model has run.
    order = sorted(systems, key=lambda name: _runs_here(systems[name]))
    done = {name: _system(name, systems[name], cfg, tests, shifts, top_n) for name in order}
    everyone = [done[name] for name in systems] + blind
    report = compare(splits, everyone, files.length_cuts, **options)
    if out is not None:
        write_text(out, render_report(title, report, splits, everyone))
        write_text(Path(out).with_suffix(".json"), json.dumps(report, indent=1))
    return report


def write_probes(
    config: str | Path | Config, folder: str | Path, *, shifts: Sequence[float] | None = None
) -> int:
    """Write the audit's probes as features and annotations, and return the number of queries."""
    cfg = config if isinstance(config, Config) else load_config(config)
    tests = _tests(data_source(cfg))
    splits = stored_splits(cfg, list(tests))
    return probe_files.write_folder(Path(folder), splits, list(tests), _shifts(shifts, tests))


def _tests(files: Splits) -> Tests:
    """The test splits with labels, or else val, or else train."""
    names = [name for name in files.test_names if files.has_labels(name)]
    fitting = [name for name in files.names if name not in files.test_names]
    if not names and not fitting:
        raise no_labels(files.file(files.names[-1]))
    for name in [name for name in files.test_names if name not in names]:
        warn(f"the split {name!r} has no labels, and is left out")
    return {name: files.read(name) for name in names or fitting[-1:]}


def _options(options: Mapping[str, Any], protocol: str | None) -> dict[str, Any]:
    """The config's scoring, with what the verdict and the pictures need besides."""
    rules = scoring(protocol) if protocol else scoring(**options)
    ranks, thresholds = sorted({1, *rules.ranks}), sorted({0.5, 0.7, *rules.thresholds})
    return {name: getattr(rules, name) for name in OPTIONS} | {
        "ranks": ranks,
        "thresholds": thresholds,
    }


def _files_of(systems: Mapping[str, Audited]) -> Iterator[str | Path]:
    for given in systems.values():
        if isinstance(given, ProbePredictions):
            yield given.file
        elif not callable(given):
            yield from [given] if isinstance(given, str | Path) else given


def _shifts(shifts: Sequence[float] | None, tests: Tests) -> Sequence[float]:
    if shifts and not all(seconds > 0 for seconds in shifts):
        raise UserError(f"shifts are seconds above 0, got {list(shifts)}")
    return shifts or probes.default_shifts([query for own in tests.values() for query in own])


def _runs_here(given: Audited) -> bool:
    return callable(given) or isinstance(given, str | Path)


def _system(
    name: str,
    given: Audited,
    cfg: Config | None,
    tests: Tests,
    shifts: Sequence[float] | None,
    top_n: int,
) -> System:
    if isinstance(given, ProbePredictions):
        system = probe_files.read_system(name, given, tests)
        for wanted in map(probes.shift_name, shifts or []):
            if not all(wanted in copies for copies in system.changed.values()):
                raise UserError(f"{given.folder}: has no probe {wanted!r}; it sets the shifts")
        return system
    if not callable(given) and not isinstance(given, str | Path):
        return _from_predictions(name, given, tests)
    if cfg is None:
        raise UserError(f"{name}: needs features, so give a config in place of annotations")
    if callable(given):
        return probe_function(name, given, cfg, list(tests), _shifts(shifts, tests), top_n)
    return probe_checkpoint(name, given, cfg, list(tests), _shifts(shifts, tests), top_n)


def _from_predictions(name: str, paths: Sequence[str | Path], tests: Tests) -> System:
    if not paths:
        raise UserError(f"{name}: the list of prediction files is empty")
    system = System(name, "predictions", {})
    for path in paths:
        split = split_of(path, tests)
        if split in system.answers:
            raise UserError(
                f"{path}: a second file for {split}; repeat --predictions for each system"
            )
        system.answers[split] = read_predictions(path, tests[split])
    system.examples = extreme_examples(split, tests[split], system.answers[split])
    return system
