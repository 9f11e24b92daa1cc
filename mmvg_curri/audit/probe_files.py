"""The probes as files, for a model that runs in another environment."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmvg_curri.audit import edits
from mmvg_curri.audit.functions import check_seconds
from mmvg_curri.audit.systems import Answers, Responses, Trial, probed_system
from mmvg_curri.datasets.annotations import annotation_row, read_annotations
from mmvg_curri.datasets.predictions import read_predictions
from mmvg_curri.datasets.records import field
from mmvg_curri.datasets.stores import write_array
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import json_rows, read_text, write_text

ANNOTATIONS = "annotations.jsonl"


@dataclass(frozen=True)
class ProbePredictions:
    """A prediction `file` for all the queries in a `folder` that `write_probes` made."""

    folder: str | Path
    file: str | Path
    runs = False

    @property
    def paths(self) -> list[str | Path]:
        """The files that it reads."""
        return [self.file, Path(self.folder, ANNOTATIONS)]

    def respond(self, name: str, trial: Trial) -> Responses:
        """Read the answers. The probes must be those of the trial's test splits."""
        path = Path(self.folder, ANNOTATIONS)
        queries = read_annotations(path)
        ranked = read_predictions(self.file, queries)
        check_seconds(queries, ranked, str(self.file))
        answers: dict[str, dict[str, Answers]] = defaultdict(dict)
        rows = json_rows(path, read_text(path))
        for (where, row), query, moments in zip(rows, queries, ranked, strict=True):
            split, probe, qid, video_id = (
                field(row, where, key) for key in ("split", "probe", "source_qid", "source_vid")
            )
            asked, given = answers[split].setdefault(probe, ([], []))
            asked.append(replace(query, qid=qid, video_id=video_id))
            given.append(moments)
        for split, wanted in trial.tests.items():
            if not _holds_all_probes(answers[split], wanted):
                raise UserError(
                    f"{path}: not the whole probes of this data's split {split!r}; write them again"
                )
            for shift in map(edits.shift_name, trial.shifts):
                if shift not in answers[split]:
                    raise UserError(f"{self.folder}: has no probe {shift!r}; it sets the shifts")
        return probed_system(name, answers, trial.test_names)


def write_folder(folder: Path, trial: Trial) -> int:
    """Write every probe as one dataset, and return its number of queries."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder}: is not an empty folder; name a new one for the probes")
    rows: list[dict] = []
    names: dict[edits.Edit, str] = {}
    for split, probe, cases in trial.copies():
        for query, video in cases:
            if video not in names:
                # Numbered, since a user's ids need not be file names.
                names[video] = f"video{len(names):06}"
                streams = trial.media(split).render(video)
                for number, stream in enumerate(streams, 1):
                    store = "features" if len(streams) == 1 else f"features_{number}"
                    write_array(folder / store / f"{names[video]}.npy", stream)
            origin = {"source_qid": query.qid, "source_vid": query.video_id}
            row = annotation_row(replace(query, qid=len(rows), video_id=names[video]))
            rows.append(row | {"split": split, "probe": probe} | origin)
    # Last, so that a folder which has it is whole.
    write_text(folder / ANNOTATIONS, "".join(json.dumps(row) + "\n" for row in rows))
    return len(rows)


def _holds_all_probes(copies: Mapping[str, Answers], queries: Sequence[Query]) -> bool:
    kinds = {probe.split()[0] for probe in copies}
    qids = [[q.qid for q in asked] for probe, (asked, _) in copies.items() if probe != edits.ABSENT]
    return (
        kinds >= {edits.UNCHANGED, edits.SHUFFLED, edits.SHIFTED}
        and copies[edits.UNCHANGED][0] == list(queries)
        and all(ids == qids[0] for ids in qids)
    )
