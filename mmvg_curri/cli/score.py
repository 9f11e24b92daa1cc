"""Score any system's prediction file against annotations."""

import argparse
import json
import sys
from pathlib import Path

from mmvg_curri.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("predictions", help="JSON Lines with qid and pred_relevant_windows")
    parser.add_argument("annotations", help="a file in any supported layout")
    parser.add_argument("--no-clip", action="store_true", help="do not cut windows to the video")
    parser.add_argument("--inclusive", action="store_true", help="an IoU at the threshold is a hit")
    parser.add_argument("--json", action="store_true", help="print one object, in percent")
    options.add_durations(parser)


def run(args: argparse.Namespace) -> None:
    """Print the scores, and on stderr what clipping changed."""
    from mmvg_curri.datasets.annotations import read_annotations
    from mmvg_curri.datasets.predictions import read_predictions
    from mmvg_curri.evaluation.recall import mean_scores, query_scores, score_table
    from mmvg_curri.structures import count_repairs

    queries = read_annotations(Path(args.annotations), args.durations)
    ranked = read_predictions(args.predictions, queries)
    clip = not args.no_clip
    scores = mean_scores(query_scores(queries, ranked, clip=clip, inclusive=args.inclusive))
    shortened, empty = count_repairs(queries)
    if clip and (shortened or empty):
        note = f"{shortened} labels shortened by clipping, {empty} empty (counted as misses)"
        print(f"{len(queries)} queries; {note}", file=sys.stderr)
    print(json.dumps(scores) if args.json else score_table({"score": scores}))
