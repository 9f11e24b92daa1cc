"""Assemble the CLIP subset of Charades-CD from its public sources."""

import argparse
import json
from pathlib import Path

from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.paths import data_path, existing_data_path

_SPLITS = ("train", "val", "test_iid", "test_ood")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("features", type=Path, help="data/charades/feat in a clone of Vid-Morp")
    parser.add_argument("glove", type=Path, help="glove.6B.300d.txt")


def run(args: argparse.Namespace) -> None:
    """Read charades_cd/ in the data folder, and write charades_cd_clip/ and the word vectors."""
    import numpy as np

    from mmvg_curri.datasets.annotations import read_annotations
    from mmvg_curri.datasets.clips import resample
    from mmvg_curri.datasets.stores import FeatureStore, write_array
    from mmvg_curri.models.text.glove_file import read_glove
    from mmvg_curri.models.text.vocabulary import words_of
    from mmvg_curri.utils.files import check_output, read_text, write_text

    if not args.features.is_dir():
        raise UserError(f"{args.features}: no such folder")
    store, out = FeatureStore(args.features), data_path("charades_cd_clip")
    vectors_file = data_path("glove/glove.6B.300d.charades.txt")
    check_output(vectors_file, [args.glove])
    if (out / "features").resolve() == args.features.resolve():
        raise UserError(f"{args.features}: writing there would overwrite an input; move it first")
    for split in _SPLITS:
        check_output(out / f"charades_{split}.json", data_path("charades_cd").glob("*.json"))
    source = "https://github.com/yytzsy/grounding_changing_distribution"
    words: set[str] = set()
    for split in _SPLITS:
        path = existing_data_path(f"charades_cd/charades_{split}.json", source)
        queries = read_annotations(path)
        words |= words_of(queries)
        durations = {q.video_id: q.duration for q in queries if store.find(q.video_id)}
        for video_id, duration in durations.items():
            clips = resample(store.read(video_id), max(1, round(duration)))
            write_array(out / "features" / f"{video_id}.npy", clips.astype(np.float16))
        videos = json.loads(read_text(path))
        write_text(
            out / path.name, json.dumps({video_id: videos[video_id] for video_id in durations})
        )
        kept = sum(query.video_id in durations for query in queries)
        print(f"{split}: {kept} queries on {len(durations)} videos")
    vectors = read_glove(args.glove, 300, words, extra=0)
    lines = (" ".join([word, *map(str, vector)]) + "\n" for word, vector in vectors.items())
    write_text(vectors_file, "".join(lines))
