"""Score a checkpoint."""

import argparse

from mmvg_curri.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    options.add_config(parser)
    parser.add_argument("checkpoint")
    parser.add_argument(
        "--split",
        action="append",
        default=[],
        help="val, iid, ood or another of the config's; may repeat (default: every test split)",
    )
    parser.add_argument(
        "--dump",
        metavar="FILE",
        help="write the predictions; with several splits, to FILE_<split>.jsonl",
    )
    options.add_run(parser)


def run(args: argparse.Namespace) -> None:
    """Test, then print the table."""
    from mmvg_curri.apis import runs
    from mmvg_curri.evaluation.recall import score_table

    cfg = options.run_config_from(args)
    # A folder of its own, since the runner would overwrite the training run's copy of the config.
    cfg.work_dir = f"{cfg.work_dir}/test"
    runner = runs.build_runner(cfg)
    scores = runs.test(runner, args.checkpoint, args.split, args.dump)
    if runner.rank == 0:
        print(f"\n{score_table(scores)}")
