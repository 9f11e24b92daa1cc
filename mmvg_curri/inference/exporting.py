"""Writing a grounder as a ``torch.export`` program, in a folder that answers on its own."""

import io
import json
import math
import shutil
import warnings
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmvg_curri.debias.decoder import ExpectedRecallDecoder, hit_table
from mmvg_curri.inference import standalone
from mmvg_curri.inference.scorers import TrainedScorer
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.models.text.pretrained import HuggingFaceWords
from mmvg_curri.models.text.vocabulary import Vocabulary
from mmvg_curri.ops import MapContext
from mmvg_curri.structures import Query
from mmvg_curri.utils import __version__, limits
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.files import whole_folder, write_text

_TOLERANCE = 1e-4


class _Program(nn.Module):
    """One video and one sentence in, and every candidate out. All its shapes are fixed."""

    def __init__(self, model: Grounder) -> None:
        super().__init__()
        self.model = model
        if isinstance(words := model.text_encoder.words, HuggingFaceWords):
            words.encoder = words.reader()  # A frozen one is no part of the model until now.

    def forward(self, clips: Tensor, tokens: Tensor, length: Tensor) -> Tensor:
        """(T, D) clips and (W,) tokens, `length` of them real, to (K, 3) [start, end, score]."""
        tokens, lengths, words = tokens[None], length[None], self.model.text_encoder.words
        if isinstance(words, HuggingFaceWords):
            vectors = words.states(tokens, (torch.arange(tokens.shape[1]) < length)[None].long())
        else:
            vectors = nn.functional.embedding(tokens, words.vectors)
        text = self.model.text_encoder.encode(vectors, lengths)
        windows, scores = self.model.decode(
            self.model.score(self.model.encode_video(clips[None]), text)
        )
        return torch.cat([windows.reshape(-1, 2), scores.T], dim=1)


class _FixedDecoder(nn.Module):
    """A decoder without its checks, which look at values, and with its table made once."""

    def __init__(self, decoder: ExpectedRecallDecoder, candidates: Tensor | None) -> None:
        super().__init__()
        self.decoder, self.hits = decoder, None if candidates is None else hit_table(candidates)

    def forward(self, windows: Tensor, scores: Tensor) -> Tensor:
        hits = hit_table(windows.reshape(-1, 2)) if self.hits is None else self.hits
        return self.decoder.rescored(scores, hits)


def export_grounder(scorer: TrainedScorer, folder: Path, max_words: int, where: str) -> None:
    """Write the program, its words, its settings and ``grounder.py`` to a new or empty `folder`.

    The scorer's model must be on the CPU, and is changed for the export.

    Args:
        max_words: The most tokens in a sentence. Every sentence is padded to it.
        where: The checkpoint, for messages.
    """
    model, words = scorer.model, _checked_words(scorer.model.text_encoder, where)
    most = words.most_tokens if isinstance(words, HuggingFaceWords) else limits.MAX_WORDS
    if max_words > most:
        raise UserError(f"--max-words is {max_words}, but {where} reads at most {most}")
    program = _traced(model, (scorer.data.num_clips, scorer.width), max_words, where)
    settings = {
        "format_version": standalone.FORMAT_VERSION,
        "written_by": {"mmvg_curri": __version__, "torch": torch.__version__},
        "head": type(model.head).__name__,
        "width": scorer.width,
        **vars(scorer.data),
        "nms_threshold": model.head.nms_threshold,
        "merge_threshold": scorer.merge_threshold,
        "absent_threshold": scorer.threshold,
        "max_words": max_words,
    }
    with whole_folder(folder) as scratch:
        settings |= _write_words(words, scratch)
        (scratch / "model.pt2").write_bytes(program)
        shutil.copyfile(standalone.__file__, scratch / "grounder.py")
        write_text(scratch / "export.json", json.dumps(settings, indent=1) + "\n")


@torch.no_grad()
def _checked_words(encoder: Any, where: str) -> Vocabulary | HuggingFaceWords:
    """A text encoder's words, if all that it does is to look them up and `encode` them."""
    words = getattr(encoder, "words", None)
    if hasattr(encoder, "encode") and isinstance(words, Vocabulary | HuggingFaceWords):
        sentence = " ".join(words.known[:5]) if isinstance(words, Vocabulary) else "a red car"
        queries = [Query("", "", sentence, (), 1.0)]
        if all(map(torch.equal, encoder(queries), encoder.encode(*words(queries)))):
            return words
    raise UserError(
        f"{where}: {type(encoder).__name__} cannot be exported; a text encoder must only call "
        "encode(vectors, lengths) on what its words give, and these must be a vocabulary or "
        "HuggingFaceWords"
    )


@torch.no_grad()
def _traced(model: Grounder, shape: tuple[int, int], max_words: int, where: str) -> bytes:
    """The saved program, once it has answered other inputs as the model does."""
    random = torch.Generator().manual_seed(0)
    known = len(getattr(model.text_encoder.words, "vectors", range(5)))
    inputs = [
        (
            nn.functional.normalize(torch.randn(shape, generator=random)),
            torch.randint(known, (max_words,), generator=random),
            torch.tensor(length),
        )
        for length in (max_words, 1, min(7, max_words))
    ]
    for part in model.modules():
        if isinstance(part, MapContext):
            part.path = "cropped"  # The tiled path writes into buffers, which cannot be traced.
    program = _Program(model).eval()
    wanted = [program(*given) for given in inputs]
    if type(model.decoder) is ExpectedRecallDecoder and model.decoder.power < math.inf:
        model.decoder = _FixedDecoder(model.decoder, model.head.candidates())
    for tensor in [*program.parameters(), *program.buffers()]:
        tensor.data = tensor.clone(memory_format=torch.contiguous_format)  # Views save badly.
    refusal = f"{where}: this model, with the head {type(model.head).__name__}, cannot be exported"
    try:
        # Torch prints the whole graph when it fails, and warns of its own LSTM's weights.
        with redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exported = torch.export.export(program, inputs[0], strict=False)
            torch.export.save(exported, saved := io.BytesIO())
            module = torch.export.load(io.BytesIO(saved.getvalue())).module()
        found = [module(*given) for given in inputs]
    except Exception as error:  # Tracing another's code can fail in any way.
        raise UserError(f"{refusal}: torch.export says: {first_line(error)}") from error
    for ours, theirs in zip(found, wanted, strict=True):
        if ours.shape != theirs.shape or not ours.allclose(theirs, _TOLERANCE, _TOLERANCE):
            raise UserError(f"{refusal}: its exported program gives other answers")
    return saved.getvalue()


def _write_words(words: Vocabulary | HuggingFaceWords, folder: Path) -> dict[str, Any]:
    """Write what turns a sentence into numbers, and return its settings."""
    if isinstance(words, Vocabulary):
        write_text(folder / "vocabulary.json", json.dumps(words.known, ensure_ascii=False))
        return {"word_pattern": words.pattern, "lower_case": True, "padding": 0}
    words.tokenizer.save_pretrained(folder / "tokenizer")
    padding = words.tokenizer.pad_token_id
    return {"word_pattern": None, "lower_case": words.lowers, "padding": padding}
