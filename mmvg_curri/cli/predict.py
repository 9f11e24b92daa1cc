"""Find the moment that a sentence describes in a video."""

import argparse
import json
import sys
from pathlib import Path

from mmvg_curri.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("video", type=Path, help="a video file, or a .npy, .npz or .pt of features")
    parser.add_argument("sentence")
    options.add_inferencer(parser)
    parser.add_argument("--duration", type=float, help="in seconds, for a feature file")
    parser.add_argument("--top", type=options.whole_number(1), default=5, help="moments to give")
    parser.add_argument(
        "--picture",
        type=Path,
        help="the timeline (default: work_dirs/timeline.png, none with --json)",
    )
    parser.add_argument("--json", action="store_true", help="print a row of a prediction file")
    options.add_prior_weight(parser)


def run(args: argparse.Namespace) -> None:
    """Print the ranked moments, and draw them."""
    from mmvg_curri.datasets.predictions import prediction_row
    from mmvg_curri.datasets.records import checked_sentence
    from mmvg_curri.structures import Query
    from mmvg_curri.utils.files import whole_file
    from mmvg_curri.visualization import plots

    checked_sentence(args.sentence, "the query")
    inferencer = options.inferencer_from(args)
    print(f"Answered by the {inferencer.description}", file=sys.stderr)
    video = inferencer.encode_video(args.video, args.duration)
    answer = inferencer.ask(video, args.sentence, args.top)
    if args.json:
        query = Query(f"{args.video.stem}#0", args.video.stem, args.sentence, (), video.duration)
        extras = {"present": answer.present, "training_free": inferencer.training_free}
        print(json.dumps(prediction_row(query, answer.moments) | extras))
    else:
        if answer.present is False:
            print("Probably not in this video. The nearest moments:")
        for rank, (start, end, score) in enumerate(answer.moments, 1):
            print(f"{rank:>2}. {start:8.2f} to {end:8.2f} s   score {score:.3f}")
    if picture := args.picture or (None if args.json else Path("work_dirs/timeline.png")):
        title = args.sentence + (" (probably not in this video)" if answer.present is False else "")
        with whole_file(picture) as scratch:
            scratch.write_bytes(
                plots.png(plots.timeline(video.duration, answer.moments, title=title))
            )
        print(f"wrote {picture}", file=sys.stderr)
