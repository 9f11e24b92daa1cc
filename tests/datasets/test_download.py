"""The catalogue, and downloads from a local server."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import (
    ROOT,
    free_port,
    refusal,
    run,
    said,
    write_annotations,
    write_glove,
    write_stand_ins,
    write_store,
)

from mmvg_curri.apis import load_config
from mmvg_curri.apis.inputs import training_inputs
from mmvg_curri.datasets import catalogue
from mmvg_curri.datasets.annotations import read_annotations
from mmvg_curri.downloads import making
from mmvg_curri.utils import limits

PAPER = "curri_na/2dtan_charades_cd"
I3D, GLOVE = "charades_cd/charades_i3d_rgb.hdf5", "glove/glove.840B.300d.txt"
VAL = "charades_cd/charades_val.json"
PUBLISHED = dict(catalogue.ITEMS)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path[1:])
        super().do_GET()

    def copyfile(self, source, target):
        content = source.read()
        target.write(content[: len(content) // 2] if self.path[1:] in self.server.cut else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path_factory, data, monkeypatch):
    """A server of `server.folder`, at which every address of the catalogue now points."""
    folder = tmp_path_factory.mktemp("served")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as own:
        own.folder, own.asked, own.cut = folder, [], set()
        own.url = f"http://127.0.0.1:{own.server_port}"
        for path, item in PUBLISHED.items():
            local = replace(item, address=item.address and f"{own.url}/{path}", sha256=None)
            monkeypatch.setitem(catalogue.ITEMS, path, local)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        yield own
        own.shutdown()


@pytest.fixture
def charades(server, monkeypatch):
    """The server with stand-ins for the paper's data, and GloVe in its zip."""
    write_stand_ins(load_config(PAPER), server.folder)
    vectors = server.folder / GLOVE
    write_zip(server.folder / "glove/glove.840B.300d.zip", {vectors.name: vectors.read_bytes()})
    vectors.unlink()
    content = (server.folder / VAL).read_bytes()
    known = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
    monkeypatch.setitem(catalogue.ITEMS, VAL, replace(catalogue.ITEMS[VAL], **known))
    return server


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def array_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("mirrored", [False, True])
def test_from_an_empty_folder_to_a_trained_model(mirrored, charades, data, tmp_path_factory):
    for command in ("train", "check_data"):
        message = refusal(command, PAPER)
        assert all(str(data / name) in message for name in training_inputs(load_config(PAPER)))
        assert "6 files are missing" in message
    advised = message.partition("run: mmvg-curri ")[2].splitlines()[0].split()
    assert run(*advised, *["--mirror", charades.url] * mirrored).status == 0
    narrow = [f"model.{part}.channels=4" for part in ("backbone", "text_encoder", "head")]
    options = ["--cfg-options", *narrow, "train_cfg.max_epochs=1"]
    result = run("train", PAPER, "--work-dir", tmp_path_factory.mktemp("run"), *options)
    assert result.status == 0 and "R1@0.5" in result.out
    assert not [name for name in files_in(data) if "/." in name]


def test_a_second_run_fetches_only_what_is_missing(charades, data):
    assert run("download", "Charades-CD", "--labels-only").status == 0
    assert {name.rpartition(".")[2] for name in files_in(data)} == {"json"}
    charades.asked.clear()
    assert run("download", "charades_cd").status == 0
    assert charades.asked == [I3D, "glove/glove.840B.300d.zip"]
    (data / "glove/glove.840B.300d.zip").unlink()
    assert run("download", PAPER).status == 0 and len(charades.asked) == 2


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (VAL, None, "the download failed"),
        (I3D, None, "the download failed"),
        (VAL, lambda own: own.replace(b"door", b"boor"), "checksum differs"),
        (I3D, lambda own: own[:-999], "cut off"),
        (I3D, lambda own: b"<html>Please sign in</html>", "not HDF5"),
        ("charades_cd/charades_train.json", lambda own: own[:-9], "not kept"),
        ("glove/glove.840B.300d.zip", lambda own: own[:-99], "no archive"),
    ],
)
def test_a_cut_off_or_altered_download_never_appears(name, damage, cause, charades, data):
    served = charades.folder / name
    whole = served.read_bytes()
    served.write_bytes(damage(whole)) if damage else charades.cut.add(name)
    message = refusal("download", "charades_cd")
    assert name in message and cause in message
    assert name not in files_in(data) and not [own for own in files_in(data) if "/." in own]
    assert "charades_cd/charades_test_ood.json" in files_in(data)
    served.write_bytes(whole), charades.cut.clear()
    assert run("download", "charades_cd").status == 0 and (data / name).read_bytes() == whole


def test_vectors_that_are_cut_off_on_a_mirror_are_refused(server, data):
    write_glove(served := server.folder / GLOVE)
    served.write_bytes(served.read_bytes()[:-999])
    assert "cut off" in refusal("download", GLOVE, "--mirror", server.url)
    assert not files_in(data)


def test_a_users_own_file_is_never_replaced(charades, data):
    write_annotations(data / VAL, ["mine"])
    (data / I3D).write_text("half of my own")
    own = (data / VAL).read_bytes()
    result = run("download", "charades_cd")
    assert result.status == 1 and "differs from the published file" in said(result)
    assert "move it away" in result.err
    assert (data / VAL).read_bytes() == own and (data / I3D).read_text() == "half of my own"


@pytest.mark.parametrize("name", ["../../glove.840B.300d.txt", "..\\x", "/tmp/glove.840B.300d.txt"])
def test_an_archive_cannot_write_outside_the_folder(name, server, data):
    write_zip(data / "glove/glove.840B.300d.zip", {name: "the 1 2"})
    assert "points outside" in refusal("download", GLOVE)
    assert files_in(data) == {"glove/glove.840B.300d.zip"}


def test_an_archive_past_the_limit_is_refused(charades, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    assert "unpacks to over" in refusal("download", GLOVE)


@pytest.mark.parametrize("link", [False, True])
def test_an_archive_fetched_by_hand_is_unpacked(link, server, data):
    folder, archive = (
        "qvhighlights/clip_features",
        data / "qvhighlights/moment_detr_features.tar.gz",
    )
    assert f"save that at {archive}" in refusal("download", folder) and not server.asked
    with tarfile.open(archive, "w:gz") as tar:
        for name in ("clip_features/a.npy", "clip_text_features/b.npy"):
            member, content = tarfile.TarInfo(f"features/{name}"), array_bytes(np.ones((3, 2)))
            if link:
                member.type, member.linkname = tarfile.SYMTYPE, "../../outside"
            member.size = 0 if link else len(content)
            tar.addfile(member, io.BytesIO(content))
    if link:
        assert "is a link" in refusal("download", folder) and not (data / folder).exists()
    else:
        assert run("download", folder).status == 0 and files_in(data / folder) == {"a.npy"}


def test_parts_are_joined_in_the_order_of_their_numbers(server, data):
    name = "activitynet_cd/activitynet_c3d_fc6_stride_1s.hdf5"
    assert "the 10 parts by hand" in refusal("download", name)
    write_store(server.folder / name, "abc", 8)
    whole = (server.folder / name).read_bytes()
    (data / "activitynet_cd/parts").mkdir()
    for number, part in enumerate(np.array_split(np.frombuffer(whole, np.uint8), 10), 1):
        if number == 10:
            assert "has 9 files" in refusal("download", name)
        (data / f"activitynet_cd/parts/part{number}").write_bytes(part.tobytes())
    assert run("download", name).status == 0 and (data / name).read_bytes() == whole


def test_the_clip_subset_is_built_from_its_sources(charades, data):
    write_glove(vectors := charades.folder / "vectors")
    write_zip(charades.folder / "glove/glove.6B.zip", {"glove.6B.300d.txt": vectors.read_bytes()})
    names = [f"Vid-Morp-main/data/charades/feat/{s}1.npy" for s in ("train", "val", "iid", "ood")]
    features = dict.fromkeys(names, array_bytes(np.ones((256, 768), np.float32)))
    write_zip(charades.folder / "charades_cd_clip/Vid-Morp.zip", features)
    assert "--labels-only leaves out" in refusal("download", "charades_cd_clip", "--labels-only")
    assert run("download", "charades_cd_clip").status == 0
    assert np.load(data / "charades_cd_clip/features/ood1.npy").shape == (30, 768)
    assert list(json.loads((data / "charades_cd_clip/charades_val.json").read_text())) == ["val1"]
    assert run("check_data", "curri_na/evidence_charades_cd_clip").status == 0


def test_the_caption_set_is_built_from_its_sources(server, data, monkeypatch):
    videos = [f"source{index}_0_150" for index in range(400)]
    write_annotations(server.folder / "qvhighlights/highlight_val_release.jsonl", videos[:200])
    write_annotations(server.folder / "qvhighlights/highlight_test_with_gt.jsonl", videos[200:])
    row = json.dumps({"moment": 0, "description": "a door"})
    captions = {f"VTG-GPT-main/data/qvhighlights/caption/test/{own}.jsonl": row for own in videos}
    write_zip(server.folder / "qvhighlights_captions/VTG-GPT.zip", captions)
    monkeypatch.setattr(making, "embed", lambda texts: dict.fromkeys(texts, np.arange(384.0)))
    result = run("download", "qvhighlights_captions")
    assert result.status == 0, result.err
    folder = data / "qvhighlights_captions"
    used = {query.video_id for path in folder.glob("*.jsonl") for query in read_annotations(path)}
    assert used and files_in(folder / "features") == {f"{video}.npy" for video in used}


def test_a_mirrors_folder_is_fetched_file_by_file_and_resumed(server, data):
    config = "curri_na/evidence_charades_cd_clip"
    write_stand_ins(load_config(config), server.folder)
    served = files_in(server.folder)
    server.cut.add("charades_cd_clip/features/train1.npy")
    assert "train1.npy" in refusal("download", config, "--mirror", server.url)
    assert not (data / "charades_cd_clip/features").exists()
    server.cut.clear(), server.asked.clear()
    assert run("download", config, "--mirror", server.url + "/").status == 0
    assert files_in(data) == served and len(server.asked) == 5


def test_slips_are_named(server):
    assert "did you mean charades_cd?" in refusal("download", "charade_cd")
    assert "starts with http" in refusal("download", "tacos", "--mirror", "lab/data")
    assert "needs a config" in refusal("download", "tacos", "--cfg-options", "a=1")
    assert "no such file" in refusal("download", VAL, "--mirror", server.url)
    assert "refused" in refusal("download", VAL, "--mirror", f"http://127.0.0.1:{free_port()}")


def test_overrides_change_the_advice(data):
    other = "glove/glove.6B.300d.txt"
    message = refusal("train", PAPER, "--cfg-options", f"model.text_encoder.words.file={other}")
    assert f"{I3D} {other}\n" in message


def test_the_list_has_every_item_and_the_manual_every_datasets_files(data):
    listed, manual = run("download", "--list").out, (ROOT / "docs/data.md").read_text()
    for item in catalogue.ITEMS.values():
        assert all(own in listed for own in (item.path, item.address, item.sha256 or ""))
        if item.by_hand:
            assert item.address in manual and item.path in manual
    assert all(f"`{name}`" in manual for name in catalogue.DATASETS)


def test_the_catalogue_has_every_file_of_the_shipped_configs():
    for path in [*ROOT.glob("configs/tan2d/*.py"), *ROOT.glob("configs/evidence/*.py")]:
        if "toy" not in path.name:
            assert set(training_inputs(load_config(path))) <= catalogue.ITEMS.keys(), path


def test_checksums_are_those_of_the_published_files(shared):
    known = [item for item in catalogue.ITEMS.values() if item.sha256]
    assert len(known) == 16
    for item in known:
        content = (shared / "data" / item.path).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (item.size, item.sha256)
