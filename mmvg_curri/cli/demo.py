"""Serve a page on this machine: upload a video, type a sentence, play the moments."""

import argparse
import math

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    options.add_inferencer(parser)
    parser.add_argument("--port", type=options.whole_number(1), default=7860)
    options.add_prior_weight(parser)
    parser.add_argument(
        "--keep-minutes",
        type=float,
        default=60,
        help="an upload is deleted this long after its last question, and at exit (default: 60)",
    )


def run(args: argparse.Namespace) -> None:
    """Serve until interrupted."""
    from mmvg_curri.visualization.demo import check_port, serve

    if not 0 < args.keep_minutes < math.inf:
        raise UserError(f"--keep-minutes must be a number above 0, got {args.keep_minutes}")
    check_port(args.port)  # Before the model takes its time to load.
    serve(options.inferencer_from(args), args.port, args.keep_minutes)
