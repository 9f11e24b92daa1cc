"""Assemble the caption set of QVHighlights from its public sources."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmvg_curri.cli import options
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.paths import data_path, existing_data_path

if TYPE_CHECKING:
    import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LABELS = ("highlight_val_release.jsonl", "highlight_test_with_gt.jsonl")
_TOKENS, _BATCH, _LEVELS = 40, 128, 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command line."""
    parser.add_argument("captions", type=Path, help="data/qvhighlights/caption in VTG-GPT")
    parser.add_argument("--seed", type=options.whole_number(0), default=0, help="for the split")


def run(args: argparse.Namespace) -> None:
    """Read qvhighlights/ in the data folder, and write qvhighlights_captions/."""
    import numpy as np

    from mmvg_curri.datasets.annotations import read_annotations, write_annotations
    from mmvg_curri.datasets.caption_set import read_captions, split_by_length
    from mmvg_curri.datasets.stores import write_array

    options.name_device()
    out = data_path("qvhighlights_captions")
    if any(out.glob("*.jsonl")):
        raise UserError(f"{out}: already holds a caption set; move or delete it first")
    source = "https://github.com/jayleicn/moment_detr/tree/main/data"
    files = [existing_data_path(f"qvhighlights/{name}", source) for name in _LABELS]
    queries = [query for file in files for query in read_annotations(file)]
    captions = read_captions(args.captions, {query.video_id for query in queries})
    if missing := sorted({query.video_id for query in queries} - captions.keys()):
        raise UserError(
            f"{args.captions}: no {missing[0]}.jsonl in it or its zip files "
            f"({len(missing)} videos have no captions)"
        )
    splits = split_by_length(queries, args.seed)
    videos = sorted({query.video_id for own in splits.values() for query in own})
    vectors = embed({text for video_id in videos for text in captions[video_id]})
    for video_id in videos:
        clips = np.stack([vectors[text] for text in captions[video_id]])
        # Fifteen levels, only to save space.
        rounded = np.round(_LEVELS * clips / np.abs(clips).max()).astype(np.int8)
        write_array(out / "features" / f"{video_id}.npy", rounded)
    for name, own in splits.items():
        write_annotations(out / f"{name}.jsonl", own)
        print(f"{name}: {len(own)} queries on {len({query.video_id for query in own})} videos")
    print(f"{len(queries) - sum(map(len, splits.values()))} short queries were thinned out")


def embed(texts: set[str]) -> "dict[str, np.ndarray]":
    """Each text's (384,) mean of MiniLM's token states, scaled to length 1."""
    import torch
    from tqdm import tqdm

    from mmvg_curri.datasets.batch import in_batches
    from mmvg_curri.utils.devices import usable_device
    from mmvg_curri.utils.hub import load_pretrained

    tokenizer = load_pretrained("AutoTokenizer", MODEL)
    model = load_pretrained("AutoModel", MODEL).to(usable_device()).eval()
    vectors: dict[str, np.ndarray] = {}
    ordered = sorted(texts, key=lambda text: (len(text), text))
    for batch in in_batches(tqdm(ordered, unit=" captions", delay=3, mininterval=1), _BATCH):
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=_TOKENS, return_tensors="pt"
        ).to(model.device)
        with torch.no_grad():
            sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        vectors.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
    return vectors
