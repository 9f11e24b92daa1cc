"""Score any system's prediction file against annotations."""

import argparse
import json
import sys
from typing import Any

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import warn, wrapped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("predictions", help="windows or free text, in any supported layout")
    parser.add_argument("annotations", nargs="?", help="default: the labels that a log carries")
    parser.add_argument("--no-clip", action="store_true", help="do not cut windows to the video")
    parser.add_argument("--inclusive", action="store_true", help="an IoU at the threshold is a hit")
    parser.add_argument("--json", action="store_true", help="print one object, in percent")
    options.add_durations(parser)
    options.add_protocol(parser)
    options.add_imports(parser)
    options.add_unit(parser)
    parser.add_argument("--partial", action="store_true", help="score only the answered queries")
    parser.add_argument(
        "--train", metavar="LABELS", help="add the best blind baseline, and the lead over it"
    )


def run(args: argparse.Namespace) -> None:
    """Print the scores, and on stderr what a reader of them should know."""
    from mmvg_curri.datasets.annotations import read_annotations
    from mmvg_curri.datasets.predictions import Clock, read_answers
    from mmvg_curri.datasets.suspicions import notes_on_answers
    from mmvg_curri.evaluation.answers import answer_scores, lead_over_blind
    from mmvg_curri.evaluation.protocols import scoring
    from mmvg_curri.evaluation.recall import note_on_ties, score_table
    from mmvg_curri.structures import count_repairs
    from mmvg_curri.structures.query import UNKNOWN_DURATION

    options.import_modules(args)
    clock, labels = Clock(args.unit, args.fps), None
    if args.annotations:
        labels = read_annotations(
            args.annotations, args.durations, need_durations=False, allow_none=True
        )
    elif args.partial:
        warn("--partial needs the annotations to tell which queries the log lacks")
    train = read_annotations(args.train, args.durations, need_durations=False) if args.train else []
    file = read_answers(
        args.predictions, labels, clock, partial=args.partial, durations=args.durations
    )
    given = {
        "protocol": args.protocol,
        "clip": False if args.no_clip else None,
        "inclusive": args.inclusive or None,
    }
    rules = scoring(**given)
    scores: dict[str, Any] = answer_scores(file.queries, file.ranked, **given)
    if args.partial and labels:
        print(f"Scored {len(file.queries)} of {len(labels)} queries", file=sys.stderr)
    shortened, empty = count_repairs(file.queries)
    if rules.clip and (shortened or empty):
        note = f"{shortened} labels shortened by clipping, {empty} empty (counted as misses)"
        print(f"{len(file.queries)} queries; {note}", file=sys.stderr)
    if file.queries[0].duration == UNKNOWN_DURATION:
        effect = (
            "dR is left out" + ", and windows are not clipped to their video's end" * rules.clip
        )
        warn(
            f"{args.annotations or args.predictions} gives no durations, so {effect}; --durations "
            "takes a file that has them"
        )
    present = [
        row for row in zip(file.queries, file.ranked, file.texts, strict=True) if row[0].windows
    ]
    queries, ranked, texts = zip(*present, strict=True) if present else ((), (), ())
    if len(present) < len(file.queries):
        absent = f"{len(file.queries) - len(present)} queries have no moment"
        print(f"{absent}; R1, dR and mIoU are over the other {len(present)}", file=sys.stderr)
    for note in notes_on_answers(ranked, texts):
        warn(note)
    if present and (note := note_on_ties(queries, ranked, **given)):
        warn(note)
    table = score_table({"score": scores}, rules.caption)
    if train and present:
        blind = scores["blind"] = lead_over_blind(train, queries, ranked, **given)
        table += "\n" + wrapped(
            f"R1@0.5 is {scores['R1@0.5']:.2f}, and the best blind baseline ({blind['name']}) gets "
            f"{blind['score']:.2f} without the video: a lead of {blind['lead']:+.2f}, 95% interval "
            f"{blind['low']:+.2f} to {blind['high']:+.2f}"
        )
    print(json.dumps(scores) if args.json else table)
