import re
import runpy
import shutil
import subprocess
import sys

import pytest
from support import ROOT, weights_of

EXAMPLES = ROOT / "docs/examples"


def test_own_backbone_from_a_folder_of_ones_own(tmp_path):
    folder = shutil.copytree(EXAMPLES / "own_backbone", tmp_path / "mine")
    command = [sys.executable, "-m", "mmvg_curri", "train", "gru_toy.py"]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    assert float(re.search(r"^R1@0.5 +([\d.]+)", output, re.M)[1]) > 70
    assert "backbone.gru.weight_ih_l0" in weights_of(folder / "work_dirs/gru_toy/best.pth")


def test_own_head_from_a_folder_of_ones_own(tmp_path):
    folder = shutil.copytree(EXAMPLES / "own_head", tmp_path / "mine")
    command = [sys.executable, "-m", "mmvg_curri", "train", "span_toy.py"]
    output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    assert float(re.search(r"^R1@0.5 +[\d.]+ +([\d.]+)", output, re.M)[1]) > 70
    costs = [float(cost) for cost in re.findall(r"loss_vc: ([\d.]+)", output)]
    assert costs[-1] < 0.9 * costs[0] and "WARNING" not in output


def plain_loop(capsys, monkeypatch, *arguments):
    """The example's (iid, ood) recalls, without and with debiasing."""
    monkeypatch.setattr(sys, "argv", ["plain_loop.py", *arguments])
    runpy.run_path(str(EXAMPLES / "plain_loop.py"), run_name="__main__")
    found = re.findall(r"iid ([\d.]+), ood ([\d.]+)", capsys.readouterr().out)
    return [tuple(map(float, recalls)) for recalls in found]


def test_the_general_recipe_raises_a_plain_loops_ood_on_real_features(shared, capsys, monkeypatch):
    monkeypatch.setenv("MMVG_DATA", str(shared / "data"))
    plain, debiased = plain_loop(capsys, monkeypatch, "clip")
    assert debiased[1] > plain[1] + 2


def test_a_few_lines_debias_a_plain_loop(capsys, monkeypatch):
    assert min(plain_loop(capsys, monkeypatch)[1]) > 90
    lines = (EXAMPLES / "plain_loop.py").read_text().splitlines()
    rest = [line for line in lines if not line.endswith("# +")]
    assert len(lines) - len(rest) <= 15 and not re.search(r"debiaser[.(]|batch\.", "".join(rest))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_pages_link_to_what_exists_and_quote_examples_whole(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for target, code in re.findall(r"\]\((examples/\S+\.py)\):\n\n```python\n(.*?)```", text, re.S):
        assert code == (page.parent / target).read_text()
    assert text.startswith("# ")
