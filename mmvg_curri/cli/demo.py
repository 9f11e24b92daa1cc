"""Serve a page on this machine: upload a video, type a sentence, play the moments."""

import argparse

from mmvg_curri.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    options.add_inferencer(parser)
    parser.add_argument("--port", type=options.whole_number(1), default=7860)
    options.add_prior_weight(parser)


def run(args: argparse.Namespace) -> None:
    """Serve until interrupted."""
    from mmvg_curri.visualization.demo import serve

    serve(options.inferencer_from(args), args.port)
