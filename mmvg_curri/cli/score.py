"""Score any system's prediction file against annotations."""

import argparse
import json
import sys
from pathlib import Path

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("predictions", help="in Moment-DETR's layout or TimeChat's")
    parser.add_argument("annotations", help="a file in any supported layout")
    parser.add_argument("--no-clip", action="store_true", help="do not cut windows to the video")
    parser.add_argument("--inclusive", action="store_true", help="an IoU at the threshold is a hit")
    parser.add_argument("--json", action="store_true", help="print one object, in percent")
    options.add_durations(parser)
    options.add_protocol(parser)
    options.add_imports(parser)


def run(args: argparse.Namespace) -> None:
    """Print the scores, and on stderr what a reader of them should know."""
    from mmvg_curri.datasets.annotations import read_annotations
    from mmvg_curri.datasets.predictions import read_predictions
    from mmvg_curri.evaluation.protocols import scoring
    from mmvg_curri.evaluation.recall import mean_scores, note_on_ties, query_scores, score_table
    from mmvg_curri.structures import count_repairs
    from mmvg_curri.structures.query import UNKNOWN_DURATION

    options.import_modules(args)
    queries = read_annotations(Path(args.annotations), args.durations, need_durations=False)
    ranked = read_predictions(args.predictions, queries)
    given = {
        "protocol": args.protocol,
        "clip": False if args.no_clip else None,
        "inclusive": args.inclusive or None,
    }
    rules, scores = scoring(**given), mean_scores(query_scores(queries, ranked, **given))
    shortened, empty = count_repairs(queries)
    if rules.clip and (shortened or empty):
        note = f"{shortened} labels shortened by clipping, {empty} empty (counted as misses)"
        print(f"{len(queries)} queries; {note}", file=sys.stderr)
    if queries[0].duration == UNKNOWN_DURATION:
        warn(
            f"{args.annotations} gives no durations, so dR is left out, and windows are not "
            "clipped to their video's end; --durations takes a file that has them"
        )
    if note := note_on_ties(queries, ranked, **given):
        warn(note)
    print(json.dumps(scores) if args.json else score_table({"score": scores}, rules.caption))
