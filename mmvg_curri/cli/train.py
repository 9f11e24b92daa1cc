"""Train a grounder, and score its best checkpoint on the test splits."""

import argparse

from mmvg_curri.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    options.add_config(parser)
    options.add_run(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="go on from a checkpoint (default: the work folder's last)",
    )
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument("--seed", type=options.whole_number(0), help="default: the config's")


def run(args: argparse.Namespace) -> None:
    """Train, then print the table."""
    from mmvg_curri.apis import runs
    from mmvg_curri.apis.configs import data_source
    from mmvg_curri.evaluation.recall import score_table

    cfg = options.run_config_from(args)
    if args.seed is not None:
        cfg.merge_from_dict({"randomness.seed": args.seed})
    if args.amp:
        runs.use_mixed_precision(cfg)
    runner, checkpoint = runs.train(cfg, args.resume)
    tested = cfg.get("test_dataloader") and data_source(cfg).test_names
    scores = runs.test(runner, checkpoint) if tested else {}
    if runner.rank == 0:
        print(f"\n{checkpoint}" + (f"\n{score_table(scores)}" if scores else ""))
