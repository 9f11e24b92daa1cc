"""The caption set's sources: VTG-GPT's captions of QVHighlights, and a split by length."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from mmvg_curri.datasets.batch import in_batches
from mmvg_curri.datasets.records import field
from mmvg_curri.structures import Query
from mmvg_curri.utils import limits
from mmvg_curri.utils.devices import usable_device
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.files import json_rows, read_text
from mmvg_curri.utils.hub import load_pretrained

TRAIN_SHARE, VAL_SHARE = 0.62, 0.10
SHORT_SECONDS, SHORT_KEPT = 20, 0.15
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_TOKENS, _BATCH = 40, 128


def split_by_length(queries: Sequence[Query], seed: int) -> dict[str, list[Query]]:
    """Deal out whole source videos, and make short moments rare everywhere but in ood.

    The short queries of train and val that are not kept are in no split.
    """
    random = np.random.default_rng(seed)
    origins = [query.video_id.rsplit("_", 2)[0] for query in queries]
    sources = random.permutation(sorted(set(origins)))
    place = {source: index / len(sources) for index, source in enumerate(sources)}
    splits: dict[str, list[Query]] = {name: [] for name in ("train", "val", "iid", "ood")}
    for query, source in zip(queries, origins, strict=True):
        share = place[source]
        name = (
            "train" if share < TRAIN_SHARE else "val" if share < TRAIN_SHARE + VAL_SHARE else "iid"
        )
        short = max(end - start for start, end in query.windows) < SHORT_SECONDS
        if not short or random.random() < SHORT_KEPT:
            splits[name].append(query)
        elif name == "iid":
            splits["ood"].append(query)
    return splits


def read_captions(folder: Path, video_ids: set[str]) -> dict[str, list[str]]:
    """A caption for each clip of those videos whose ``<id>.jsonl`` is in `folder` or its zips."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    captions = {}
    for video_id, where, text in _caption_files(folder, video_ids):
        rows = [
            (field(row, at, "moment"), field(row, at, "description"))
            for at, row in json_rows(where, text)
        ]
        clips = dict(row for row in rows if type(row[0]) is int and isinstance(row[1], str))
        if not rows or sorted(clips) != list(range(len(rows))):
            raise UserError(f"{where}: expected one text for each 'moment' from 0 up")
        captions[video_id] = [clips[index] for index in range(len(rows))]
    return captions


def _caption_files(folder: Path, video_ids: set[str]) -> Iterator[tuple[str, str, str]]:
    for path in sorted(folder.rglob("*.zip")):
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    name, where = Path(member.filename), f"{path}, {member.filename}"
                    if name.suffix == ".jsonl" and name.stem in video_ids:
                        if member.file_size > limits.MAX_TEXT_BYTES:
                            raise UserError(f"{where}: past {limits.MAX_TEXT_BYTES >> 20} MiB")
                        yield name.stem, where, archive.read(member).decode("utf-8-sig")
        except (zipfile.BadZipFile, UnicodeDecodeError) as error:
            raise UserError(f"{path}: no zip of UTF-8 files ({first_line(error)})") from None
    for path in sorted(folder.rglob("*.jsonl")):
        if path.stem in video_ids:
            yield path.stem, str(path), read_text(path)


def embed(texts: set[str]) -> dict[str, np.ndarray]:
    """Each text's (384,) mean of MiniLM's token states, scaled to length 1."""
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
