import os
import shutil
import subprocess
import sys

import pytest
from support import free_port, own_config, run
from videos import noise_video, save_image_model


def test_upload_ask_click_and_play_in_a_browser(data):
    pytest.importorskip("gradio")
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    config = own_config(data)
    shutil.rmtree(data / "features")
    for seed, name in enumerate("abcdef"):
        video = noise_video(data / f"videos/{name}.mp4", 30, seed)
    run(
        "extract_features",
        video.parent,
        data / "features",
        "--model",
        save_image_model(data / "vit"),
    )
    run("train", config, "--work-dir", data / "run")
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "mmvg_curri",
        "demo",
        "--port",
        str(port),
        "--checkpoint",
        "run/best.pth",
    ]
    env = dict(os.environ, GRADIO_TEMP_DIR=str(data / "uploads"), PYTHONUNBUFFERED="1")
    server = subprocess.Popen(command, cwd=data, env=env, stdout=subprocess.PIPE, text=True)
    try:
        assert any(f"127.0.0.1:{port}" in line for line in server.stdout)
        with playwright.sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=chromium).new_page()
            page.route(lambda url: "//127.0.0.1" not in url, lambda route: route.abort())
            page.set_default_timeout(120_000)
            page.goto(f"http://127.0.0.1:{port}")
            page.set_input_files("#player input[type=file]", video)
            page.wait_for_function("document.querySelector('#player video')?.readyState > 1")
            page.get_by_placeholder("a red car").fill("<b>the door</b>")
            page.keyboard.press("Enter")
            page.wait_for_selector(".moment")
            assert "<b>the door</b>" in page.inner_text("#moments")
            moment = max(
                page.locator(".moment").all(), key=lambda m: float(m.get_attribute("data-start"))
            )
            start = float(moment.get_attribute("data-start"))
            moment.click()
            state = "(v => [v.played.length && v.played.start(0), v.currentTime])"
            state += "(document.querySelector('#player video'))"
            page.wait_for_function(f"{state}[1] > {start + 0.2}")
            assert start > 0 and page.evaluate(state)[0] == pytest.approx(start, abs=0.3)
    finally:
        server.kill()
        server.communicate()
