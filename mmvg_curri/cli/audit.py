"""Write an HTML and a JSON report on the bias of a dataset, and of models side by side."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from mmvg_curri.cli import options
from mmvg_curri.errors import UserError

if TYPE_CHECKING:
    from mmengine.config import Config

    from mmvg_curri.datasets.query import Query
    from mmvg_curri.evaluation.audit import System


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("config", nargs="?", help="names the data; each checkpoint names its model")
    parser.add_argument("checkpoints", nargs="*", metavar="CHECKPOINT")
    parser.add_argument(
        "--annotations",
        nargs="+",
        metavar="SPLIT=FILE",
        help="in place of a config, such as train=a.json iid=b.json ood=c.json",
    )
    parser.add_argument(
        "--predictions",
        nargs="+",
        action="append",
        default=[],
        metavar="FILE",
        help="one system's files, one a split; repeat for another system",
    )
    parser.add_argument("--names", nargs="+", help="for the checkpoints, then the predictions")
    parser.add_argument(
        "--shifts",
        nargs="+",
        type=options.whole_number(1),
        metavar="SECONDS",
        help="for the shifted-video probe",
    )
    parser.add_argument("--out", type=Path, default=Path("report.html"))
    options.add_overrides(parser)


def run(args: argparse.Namespace) -> None:
    """Gather every system's answers, then write both files."""
    from mmvg_curri.datasets.splits import Splits
    from mmvg_curri.engine.configs import build_dataset
    from mmvg_curri.evaluation.audit import audit, blind_systems
    from mmvg_curri.files import write_text
    from mmvg_curri.visualization.report import render_report

    if bool(args.config) == bool(args.annotations):
        raise UserError("give either a config or --annotations")
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {args.out}: name an .html file; the JSON goes beside it")
    if args.config:
        cfg = options.config_from(args)
        files, title = build_dataset(cfg).splits, Path(cfg.filename).stem
    else:
        pairs = [item.split("=", 1) if "=" in item else ["test", item] for item in args.annotations]
        if len(dict(pairs)) < len(pairs):
            raise UserError("--annotations takes SPLIT=FILE, with another name for each split")
        files = Splits({name: str(Path(file).absolute()) for name, file in pairs}, 0.1, "")
        title = Path(pairs[-1][1]).stem
    # As in the files: a val that is held out of train is part of train here.
    splits = {name: files.read_file(name) for name in files.files}
    tests = {name: splits[name] for name in files.test_names or list(splits)[-1:]}
    sources = [*args.checkpoints, *(paths[0] for paths in args.predictions)]
    names = args.names or _short_names(sources)
    systems = [
        _from_predictions(name, paths, tests)
        for name, paths in zip(names[len(args.checkpoints) :], args.predictions, strict=False)
    ] + blind_systems(splits.get("train", []), tests)
    taken = [*names[: len(args.checkpoints)], *(system.name for system in systems)]
    if len(names) != len(sources) or len(set(taken)) < len(taken):
        raise UserError(f"the {len(sources)} systems each need a name of their own; use --names")
    for index, path in enumerate(args.checkpoints):
        systems.insert(index, _from_checkpoint(names[index], path, cfg, tests, args.shifts))
    report = audit(splits, systems)
    write_text(args.out, render_report(title, report, splits, systems))
    write_text(args.out.with_suffix(".json"), json.dumps(report, indent=1))
    print(f"wrote {args.out} and {args.out.with_suffix('.json')}")


def _short_names(paths: list[str]) -> list[str]:
    """The shortest endings of the paths that tell them apart."""
    parts = [Path(path).with_suffix("").parts for path in paths]
    parts = [own[:-1] if own[-1] == "best" and len(own) > 1 else own for own in parts]
    names: list[str] = []
    for depth in range(1, max(map(len, parts), default=0) + 1):
        names = ["/".join(own[-depth:]) for own in parts]
        if len(set(names)) == len(names):
            break
    return names


def _from_predictions(name: str, paths: list[str], tests: "dict[str, list[Query]]") -> "System":
    from mmvg_curri.datasets.predictions import read_predictions, split_of
    from mmvg_curri.evaluation.audit import System, extreme_examples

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


def _from_checkpoint(
    name: str, path: str, cfg: "Config", tests: "dict[str, list[Query]]", shifts: list[int] | None
) -> "System":
    from mmvg_curri.engine.configs import build_dataset
    from mmvg_curri.engine.predicting import load_grounder
    from mmvg_curri.engine.probing import calibrate_absence, probe_model
    from mmvg_curri.evaluation.probes import default_shifts

    model, meta = load_grounder(path)
    datasets = {}
    for split in dict.fromkeys(
        ["val", *tests] if "val" in build_dataset(cfg).splits.names else tests
    ):
        dataset = datasets[split] = build_dataset(cfg, split)
        dataset.num_clips = meta["data"]["num_clips"]
        dataset.full_init()
        model.check_width(dataset)
        dataset.check_extractors(meta["data"])
    threshold = calibrate_absence(model, datasets["val"]) if "val" in datasets else None
    seconds = shifts or default_shifts([query for queries in tests.values() for query in queries])
    return probe_model(name, model, {split: datasets[split] for split in tests}, threshold, seconds)
