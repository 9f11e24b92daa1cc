(() => {
  const player = () => document.querySelector("#player video");
  // The end of the moment that is playing, and the place that we ourselves asked to seek.
  let until = null;
  let sought = null;

  function cannotPlay() {
    const note = document.querySelector("#unplayable");
    if (note) note.hidden = false;
  }

  function follow() {
    const video = player();
    const timeline = document.querySelector(".timeline");
    if (video && timeline) {
      const share = video.currentTime / Number(timeline.dataset.duration);
      timeline.style.setProperty("--at", Math.min(share, 1));
    }
    if (video && until !== null && video.currentTime >= until) {
      until = null;
      video.pause();
    }
    requestAnimationFrame(follow);
  }
  requestAnimationFrame(follow);

  document.addEventListener("click", (event) => {
    const moment = event.target.closest(".moment");
    const video = player();
    if (!moment || !video) return;
    video.scrollIntoView({ block: "nearest" });
    video.currentTime = sought = Number(moment.dataset.start);
    until = Number(moment.dataset.end);
    video.play().catch(() => {});
  });

  // Gradio loses a question that is asked during an upload, so it is asked again afterwards.
  let waiting = false;
  function holdQuestion(event) {
    const upload = document.querySelector("#upload .uploading");
    const asks = event.target.closest(event.key === "Enter" ? "#sentence" : "#sentence button");
    if (!upload || !asks || (event.key ?? "Enter") !== "Enter") return;
    event.stopPropagation();
    event.preventDefault();
    upload.dataset.asked = waiting = true;
  }
  for (const name of ["click", "keydown"]) document.addEventListener(name, holdQuestion, true);
  new MutationObserver(() => {
    if (!waiting || !document.querySelector("#player .notice")) return;
    waiting = false;
    document.querySelector("#sentence button").click();
  }).observe(document.documentElement, { childList: true, subtree: true });

  // Media events do not bubble, so they are caught on their way down.
  const on = (name, handle) =>
    document.addEventListener(name, (e) => e.target === player() && handle(e.target), true);
  on("pause", (video) => video.paused && (until = null));
  on("loadstart", () => (until = null));
  on("seeking", (video) => Math.abs(video.currentTime - sought) > 0.05 && (until = null));
  on("error", cannotPlay);
  // A browser that knows only the sound's codec plays without a picture.
  on("loadedmetadata", (video) => video.videoWidth || cannotPlay());
})();
