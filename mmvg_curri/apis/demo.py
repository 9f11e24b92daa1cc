"""The Gradio page."""

import html
from functools import lru_cache

from mmvg_curri.apis.inferencer import Answer, GroundingInferencer
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.hub import import_extra

MAX_UPLOAD = "8gb"

_CSS = """
.moment { display: flex; align-items: center; gap: 1em; width: 100%; padding: .3em; }
.moment:hover, .moment:focus { background: rgba(0, 114, 178, .12); }
.moment .label { flex: 0 0 20em; text-align: left; font-variant-numeric: tabular-nums; }
.moment .track { flex: 1; height: 1.4em; background: rgba(128, 128, 128, .18); }
.moment .bar { display: block; height: 100%; min-width: 3px; background: #0072b2; }
"""
_SCRIPT = """<script>
document.addEventListener("click", (event) => {
  const moment = event.target.closest(".moment");
  const player = document.querySelector("#player video");
  if (!moment || !player) return;
  player.currentTime = Number(moment.dataset.start);
  player.ontimeupdate = () => {
    if (player.currentTime < Number(moment.dataset.end)) return;
    player.ontimeupdate = null;
    player.pause();
  };
  player.play();
});
</script>"""


def timeline_html(sentence: str, answer: Answer, duration: float) -> str:
    """The ranked moments as buttons on a timeline of `duration` seconds."""
    verdict = "is probably not in this video. Nearest moments" if answer.present is False else ""
    rows = [f"<p><q>{html.escape(sentence)}</q> {verdict}</p>"]
    for rank, (start, end, score) in enumerate(answer.moments, 1):
        place = f"margin-left: {start / duration:.2%}; width: {(end - start) / duration:.2%}"
        rows.append(
            f'<button class="moment" data-start="{start:.3f}" data-end="{end:.3f}">'
            f'<span class="label">{rank}. {start:.1f} to {end:.1f} s (score {score:.2f})</span>'
            f'<span class="track"><span class="bar" style="{place}"></span></span></button>'
        )
    return "".join(rows) + f"<p>Click a moment to play it. The video lasts {duration:.1f} s.</p>"


def serve(inferencer: GroundingInferencer, port: int) -> None:
    """Serve on loopback only, with nothing sent anywhere else."""
    gr = import_extra("gradio", "demo")
    # Gradio stores an upload under the hash of its content, so the path identifies the video.
    encode = lru_cache(maxsize=4)(inferencer.encode_video)

    def find(path: str | None, sentence: str) -> str:
        try:
            if not path:
                raise UserError("upload a video first")
            video = encode(path)
            return timeline_html(sentence, inferencer.ask(video, sentence), video.duration)
        except UserError as error:
            return f'<p role="alert">Error: {html.escape(str(error))}</p>'

    with gr.Blocks(title="mmvg_curri", analytics_enabled=False) as page:
        gr.HTML(
            f"<h1>Find a moment</h1><p>Answered by the {html.escape(inferencer.description)}.</p>"
        )
        player = gr.Video(label="Video", sources=["upload"], elem_id="player", height=360)
        sentence = gr.Textbox(
            label="Sentence", placeholder="a red car", submit_btn="Find", max_lines=1
        )
        moments = gr.HTML(elem_id="moments", min_height=120)
        sentence.submit(find, [player, sentence], moments)
        player.change(lambda: "", None, moments)
    page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        max_file_size=MAX_UPLOAD,
        # System fonts, since the default theme fetches its own from the web.
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        css=_CSS,
        head=_SCRIPT,
    )
