"""The probes as files, for a model that runs in another environment."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmvg_curri.apis.functions import check_seconds
from mmvg_curri.datasets.annotations import annotation_row, read_annotations
from mmvg_curri.datasets.predictions import read_predictions
from mmvg_curri.datasets.records import field
from mmvg_curri.datasets.stored import StoredSplit
from mmvg_curri.datasets.stores import write_array
from mmvg_curri.evaluation import probes
from mmvg_curri.evaluation.systems import System, probed_system
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import read_text, write_text
from mmvg_curri.utils.json_files import json_rows

ANNOTATIONS = "annotations.jsonl"


@dataclass(frozen=True)
class ProbePredictions:
    """A prediction `file` for all the queries in a `folder` that `write_probes` made."""

    folder: str | Path
    file: str | Path


def write_folder(
    folder: Path, splits: Mapping[str, StoredSplit], tests: Sequence[str], shifts: Sequence[float]
) -> int:
    """Write every probe as one dataset, and return its number of queries."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder}: is not an empty folder; name a new one for the probes")
    rows: list[dict] = []
    names: dict[tuple[str, str], str] = {}
    for split, probe, samples in probes.audit_copies(splits, tests, shifts):
        for query, streams in samples:
            # Numbered, since a user's ids need not be file names.
            video = (probes.UNCHANGED if probe == probes.ABSENT else probe, query.video_id)
            if video not in names:
                names[video] = f"video{len(names):06}"
                for number, stream in enumerate(streams, 1):
                    store = "features" if len(streams) == 1 else f"features_{number}"
                    write_array(folder / store / f"{names[video]}.npy", stream)
            origin = {"source_qid": query.qid, "source_vid": query.video_id}
            row = annotation_row(replace(query, qid=len(rows), video_id=names[video]))
            rows.append(row | {"split": split, "probe": probe} | origin)
    # Last, so that a folder which has it is whole.
    write_text(folder / ANNOTATIONS, "".join(json.dumps(row) + "\n" for row in rows))
    return len(rows)


def read_system(name: str, given: ProbePredictions, tests: Mapping[str, Sequence[Query]]) -> System:
    """The system whose answers to the probes are in a file. The probes must be of `tests`."""
    path = Path(given.folder, ANNOTATIONS)
    queries = read_annotations(path)
    ranked = read_predictions(given.file, queries)
    check_seconds(queries, ranked, str(given.file))
    answers: dict[str, dict[str, probes.Answers]] = defaultdict(dict)
    rows = json_rows(path, read_text(path))
    for (where, row), query, moments in zip(rows, queries, ranked, strict=True):
        split, probe, qid, video_id = (
            field(row, where, key) for key in ("split", "probe", "source_qid", "source_vid")
        )
        own_queries, own_answers = answers[split].setdefault(probe, ([], []))
        own_queries.append(replace(query, qid=qid, video_id=video_id))
        own_answers.append(moments)
    for split, wanted in tests.items():
        if not _holds_all_probes(answers[split], wanted):
            raise UserError(
                f"{path}: not the whole probes of this data's split {split!r}; write them again"
            )
    return probed_system(name, answers, list(tests))


def _holds_all_probes(copies: Mapping[str, probes.Answers], queries: Sequence[Query]) -> bool:
    kinds = {probe.split()[0] for probe in copies}
    qids = [[q.qid for q in own] for probe, (own, _) in copies.items() if probe != probes.ABSENT]
    return (
        kinds >= {probes.UNCHANGED, probes.SHUFFLED, probes.SHIFTED}
        and copies[probes.UNCHANGED][0] == list(queries)
        and all(own == qids[0] for own in qids)
    )
