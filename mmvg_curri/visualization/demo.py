"""The Gradio page."""

import html
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mmvg_curri.datasets.records import checked_sentence
from mmvg_curri.inference.inferencer import Answer, EncodedVideo, GroundingInferencer
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.hub import import_extra
from mmvg_curri.video.decoding import FrameStream, stated_duration
from mmvg_curri.visualization import demo_page

MAX_UPLOAD = "8gb"
_KEPT_VIDEOS, _POLL_SECONDS = 4, 0.3


def timeline_html(sentence: str, answer: Answer, duration: float) -> str:
    """The ranked moments as buttons on a timeline of `duration` seconds."""
    return demo_page.timeline(sentence, answer.moments, duration, answer.present)


@dataclass(eq=False)
class _Wish:
    """One action of a visitor. Their next one takes its place."""

    path: str | None


class _Abandoned(Exception):
    """No visitor has this video any more."""


class Searches:
    """Answers each visitor's latest question, and drops the work that no one waits for.

    Gradio stores an upload under the hash of its content, so a path identifies a video.
    """

    def __init__(self, inferencer: GroundingInferencer) -> None:
        self._inferencer = inferencer
        # The model runs on this one thread.
        self._worker, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._wishes: dict[str, _Wish] = {}
        self._encodings: dict[str, Future[EncodedVideo]] = {}
        self._seconds_read = 0.0
        self._reading: str | None = None

    def choose(self, visitor: str, path: str | None) -> str:
        """Note a change of video, and return its player."""
        self._wishes[visitor] = _Wish(path)
        if not path:
            return ""
        try:
            next(iter(FrameStream(Path(path), rate=30)))
        except UserError as error:
            return _alert(error, path)
        return demo_page.player(f"gradio_api/file={quote(path)}")

    def leave(self, visitor: str) -> None:
        """Forget a visitor whose page has closed."""
        self._wishes.pop(visitor, None)

    def find(self, visitor: str, path: str | None, sentence: str) -> Iterator[str | None]:
        """The progress and then the answer, or None once the visitor has moved on."""
        wish = self._wishes[visitor] = _Wish(path)
        for shown in self._search(path, sentence):
            if self._wishes.get(visitor) is not wish:
                yield None
                return
            yield shown

    def _search(self, path: str | None, sentence: str) -> Iterator[str]:
        try:
            if not path:
                raise UserError("Upload a video first.")
            if not sentence.strip():
                raise UserError("Type a sentence first.")
            checked_sentence(sentence, "Your question")
            encoding, duration = self._encoding(path), stated_duration(Path(path))
            while not wait([encoding], _POLL_SECONDS).done:
                yield demo_page.progress(self._seconds_read * (self._reading == path), duration)
            video = encoding.result()
            answer = self._worker.submit(self._inferencer.ask, video, sentence).result()
        except _Abandoned:
            yield ""
        except UserError as error:
            yield _alert(error, path)
        else:
            shown = sentence, answer.moments, video.duration, answer.present
            yield demo_page.timeline(*shown, self._inferencer.training_free)

    def _encoding(self, path: str) -> Future[EncodedVideo]:
        with self._lock:
            encoding = self._encodings.pop(path, None) or self._worker.submit(self._encode, path)
            self._encodings[path] = encoding
            if len(self._encodings) > _KEPT_VIDEOS:
                del self._encodings[next(iter(self._encodings))]
        return encoding

    def _encode(self, path: str) -> EncodedVideo:
        def note(seconds: float) -> None:
            self._reading, self._seconds_read = path, seconds
            with self._lock:
                if all(wish.path != path for wish in list(self._wishes.values())):
                    self._encodings.pop(path, None)
                    raise _Abandoned

        note(0)
        return self._inferencer.encode_video(path, progress=note)


def _alert(error: UserError, path: str | None) -> str:
    """The visitor knows the file by its name, not by where the server keeps it."""
    return demo_page.alert(str(error).replace(path, Path(path).name) if path else str(error))


def serve(inferencer: GroundingInferencer, port: int) -> None:
    """Serve on loopback only, with nothing sent anywhere else."""
    gr = import_extra("gradio", "demo")
    searches = Searches(inferencer)

    def choose(path: str | None, request: gr.Request) -> str:  # type: ignore[name-defined]
        return searches.choose(request.session_hash, path)

    def find(path: str | None, sentence: str, request: gr.Request) -> Iterator[Any]:  # type: ignore[name-defined]
        for shown in searches.find(request.session_hash, path, sentence):
            yield gr.skip() if shown is None else shown

    def leave(request: gr.Request) -> None:  # type: ignore[name-defined]
        searches.leave(request.session_hash)

    # Every action starts at once, and `Searches` sorts out which one counts.
    at_once = {"trigger_mode": "multiple", "concurrency_limit": None, "show_progress": "hidden"}
    with gr.Blocks(title="mmvg_curri", analytics_enabled=False) as page:
        gr.HTML(
            f"<h1>Find a moment</h1><p>Answered by the {html.escape(inferencer.description)}.</p>"
        )
        # Not gr.Video, whose trimming needs an ffmpeg program and whose errors do not last.
        upload = gr.File(label="Video", elem_id="upload", height=130)
        player = gr.HTML(elem_id="player")
        sentence = gr.Textbox(
            label="Sentence", placeholder="a red car", submit_btn="Find", max_lines=1
        )
        moments = gr.HTML(elem_id="moments", min_height=120)
        sentence.submit(find, [upload, sentence], moments, **at_once)
        upload.change(choose, upload, player, api_visibility="private", **at_once)
        upload.change(lambda: "", None, moments, **at_once)
        page.unload(leave)
    page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        max_file_size=MAX_UPLOAD,
        # System fonts, since the default theme fetches its own from the web.
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=demo_page.CSS,
        head=demo_page.SCRIPT,
    )
