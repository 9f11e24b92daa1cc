"""Say whether models watch the video, and report on their bias and the dataset's."""

import argparse
import textwrap
from pathlib import Path
from typing import Any

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import UserError, warn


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
    parser.add_argument(
        "--names",
        nargs="+",
        help="for the checkpoints, then --function, --predictions and --probed",
    )
    parser.add_argument(
        "--shifts",
        nargs="+",
        type=options.whole_number(1),
        metavar="SECONDS",
        help="for the shifted-video probe",
    )
    parser.add_argument("--out", type=Path, help="the page (default: report.html)")
    options.add_overrides(parser)
    parser.add_argument(
        "--function",
        nargs="+",
        action="extend",
        default=[],
        metavar="MODULE:NAME",
        help="(clips, duration, sentence) -> [(start, end, score), ...], in seconds",
    )
    parser.add_argument(
        "--write-probes",
        type=Path,
        metavar="FOLDER",
        help="only write the probes as features and annotations, for a model to run elsewhere",
    )
    parser.add_argument(
        "--probed",
        nargs=2,
        action="append",
        default=[],
        metavar=("FOLDER", "FILE"),
        help="that folder and a system's predictions for it; repeat for another system",
    )
    options.add_protocol(parser)
    options.add_durations(parser)
    options.add_imports(parser)


def run(args: argparse.Namespace) -> None:
    """Write the report and print the verdicts, or only write the probes."""
    from mmvg_curri.apis.auditing import audit, write_probes
    from mmvg_curri.evaluation.protocols import Scoring

    if bool(args.config) == bool(args.annotations):
        raise UserError("give either a config or --annotations")
    if args.cfg_options and not args.config:
        raise UserError("--cfg-options needs a config")
    options.refuse_overrides(args.cfg_options, {"model": "the checkpoint's own model"})
    options.import_modules(args)
    data: Any = options.config_from(args) if args.config else _annotation_files(args.annotations)
    systems = _systems(args)
    if folder := args.write_probes:
        if systems or args.out or args.protocol or args.durations or not args.config:
            raise UserError("--write-probes takes a config, and no systems and no --out")
        count = write_probes(data, folder, shifts=args.shifts)
        print(f"wrote {count} queries and their features to {folder}")
        print(f"Answer them all, then audit with --probed {folder} PREDICTIONS")
        return
    if args.checkpoints:
        options.name_device()
    out = args.out or Path("report.html")
    given = {"shifts": args.shifts, "protocol": args.protocol, "durations": args.durations}
    report = audit(data, systems, out=out, **given)
    for note in report["notes"]:
        warn(note)
    if caption := Scoring(**report["scoring"]).caption:
        print(caption)
    for name, verdict in report["verdicts"].items():
        text = textwrap.fill(verdict["text"], 79, initial_indent="  ", subsequent_indent="  ")
        print(f"\n{name}\n{text}")
    print("\n" * bool(report["verdicts"]) + f"wrote {out} and {out.with_suffix('.json')}")


def _annotation_files(items: list[str]) -> dict[str, str]:
    files = dict(item.split("=", 1) if "=" in item else ["test", item] for item in items)
    if len(files) < len(items):
        raise UserError("--annotations takes SPLIT=FILE, with another name for each split")
    return files


def _systems(args: argparse.Namespace) -> dict[str, Any]:
    from mmvg_curri.audit.functions import import_function
    from mmvg_curri.audit.probe_files import ProbePredictions

    files = [*(paths[0] for paths in args.predictions), *(file for _, file in args.probed)]
    names = _short_names([*args.checkpoints, *files])
    names[len(args.checkpoints) : len(args.checkpoints)] = args.function
    count, names = len(names), args.names or names
    if len(names) != count or len(set(names)) < count:
        raise UserError(f"the {count} systems each need a name of their own; use --names")
    systems = [*args.checkpoints, *map(import_function, args.function), *args.predictions]
    systems += [ProbePredictions(*pair) for pair in args.probed]
    return dict(zip(names, systems, strict=True))


def _short_names(paths: list[str]) -> list[str]:
    """The shortest endings of the paths that tell them apart."""
    parts = [Path(path).with_suffix("").parts for path in paths]
    parts = [steps[:-1] if steps[-1] == "best" and len(steps) > 1 else steps for steps in parts]
    names: list[str] = []
    for depth in range(1, max(map(len, parts), default=0) + 1):
        names = ["/".join(steps[-depth:]) for steps in parts]
        if len(set(names)) == len(names):
            break
    return names
