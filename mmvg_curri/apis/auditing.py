"""The audit from Python: configs, checkpoints and files become a trial and its systems."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmvg_curri.apis.configs import (
    build_dataset,
    data_source,
    input_files,
    load_config,
    scoring_options,
)
from mmvg_curri.apis.probing import Checkpoint, features_of
from mmvg_curri.audit import System, Trial, run_audit
from mmvg_curri.audit.edits import Media
from mmvg_curri.audit.functions import Function, GroundingFunction
from mmvg_curri.audit.probe_files import ProbePredictions, write_folder
from mmvg_curri.audit.systems import PredictionFiles
from mmvg_curri.datasets.annotations import no_labels
from mmvg_curri.datasets.splits import Splits
from mmvg_curri.evaluation.protocols import OPTIONS, scoring
from mmvg_curri.utils.errors import UserError, warn
from mmvg_curri.utils.files import check_output, write_text
from mmvg_curri.visualization.report import render_report

# A function, a checkpoint's path, prediction files (one a split), or predictions for the probes.
Audited = GroundingFunction | str | Path | Sequence[str | Path] | ProbePredictions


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
        files = Splits(paths, None, durations=[str(Path(file).absolute()) for file in durations])
        title = Path(list(data.values())[-1]).stem
    elif durations:
        raise UserError("with a config, name the durations in its dataset.durations")
    else:
        cfg = data if isinstance(data, Config) else load_config(data)
        files, title = data_source(cfg), Path(cfg.filename or "data").stem
    given = {name: _system(name, system, cfg) for name, system in (systems or {}).items()}
    if out is not None:
        inputs = input_files(cfg) if cfg else files.paths
        inputs += [Path(path) for system in given.values() for path in system.paths]
        check_output(out, inputs, "<title>Bias audit")
        check_output(Path(out).with_suffix(".json"), inputs, '"resamples"')
    options = _options(scoring_options(cfg) if cfg else {}, protocol)
    trial = _trial(files, cfg, shifts, scoring(**options).answers)
    report, everyone = run_audit(trial, given, files.length_cuts, **options)
    if out is not None:
        write_text(out, render_report(title, report, trial.splits, everyone))
        write_text(Path(out).with_suffix(".json"), json.dumps(report, indent=1))
    return report


def write_probes(
    config: str | Path | Config, folder: str | Path, *, shifts: Sequence[float] | None = None
) -> int:
    """Write the audit's probes as features and annotations, and return the number of queries."""
    cfg = config if isinstance(config, Config) else load_config(config)
    return write_folder(Path(folder), _trial(data_source(cfg), cfg, shifts))


def _trial(files: Splits, cfg: Any, shifts: Sequence[float] | None, top_n: int = 5) -> Trial:
    """Systems are scored on the test splits with labels, or else on val, or else on train."""

    @cache
    def media(split: str) -> Media:
        dataset = build_dataset(cfg, split)
        dataset.cache_mb = 0
        return features_of(dataset)

    names = [name for name in files.test_names if files.has_labels(name)]
    fitting = [name for name in files.names if name not in files.test_names]
    if not names and not fitting:
        raise no_labels(files.file(files.names[-1]))
    for name in [name for name in files.test_names if name not in names]:
        warn(f"the split {name!r} has no labels, and is left out")
    splits = {name: files.read(name) for name in files.names if files.has_labels(name)}
    return Trial(splits, names or fitting[-1:], media, shifts or (), top_n)


def _options(options: Mapping[str, Any], protocol: str | None) -> dict[str, Any]:
    """The config's scoring, with what the verdict and the pictures need besides."""
    rules = scoring(protocol) if protocol else scoring(**options)
    rules = replace(rules, ranks=sorted({1, *rules.ranks}))
    rules = replace(rules, thresholds=sorted({0.5, 0.7, *rules.thresholds}))
    return {name: getattr(rules, name) for name in OPTIONS}


def _system(name: str, given: Audited, cfg: Config | None) -> System:
    if isinstance(given, ProbePredictions):
        return given
    if not callable(given) and not isinstance(given, str | Path):
        return PredictionFiles(given)
    if cfg is None:
        raise UserError(f"{name}: needs features, so give a config in place of annotations")
    return Function(given) if callable(given) else Checkpoint((given,), cfg)
