"""The catalogue of public data: each file's place under the data folder, and where it is from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mmvg_curri.utils.paths import data_path, existing_data_path

LABEL_KINDS = ("labels", "durations")


@dataclass(frozen=True)
class Item:
    """A file or folder of public data.

    Attributes:
        path: Its place under the data folder, and on a mirror.
        kind: "labels", "durations", "features", "words", "archive" or "parts".
        address: Where it is published. With `by_hand` that is a page, for a person to visit.
        size: In bytes. It is exact where there is a `sha256`, and rough otherwise.
        maker: The function of `downloads.making` that makes it from the items `made_from`.
        companions: Items that are read with it, though no config names them.
        listed_in: For a folder of features, the labels that name its videos.
    """

    path: str
    kind: str
    address: str = ""
    by_hand: bool = False
    size: int | None = None
    sha256: str | None = None
    licence: str | None = None
    maker: str = ""
    made_from: tuple[str, ...] = ()
    companions: tuple[str, ...] = ()
    listed_in: tuple[str, ...] = ()


_GITHUB = "https://raw.githubusercontent.com"
_CD = f"{_GITHUB}/yytzsy/grounding_changing_distribution/83b07d484104e2b5a33da9e17352aeabcc10fe5a"
_TAN = f"{_GITHUB}/microsoft/VideoX/1744b2159c3d11694f94dab4fcde8660c685e79a/2D-TAN/data"
_DETR = f"{_GITHUB}/jayleicn/moment_detr/b7e553ac3b0c898ee6b85e03ee507c064eab89ca/data"
_TAN_FEATURES = "https://rochester.box.com/s/8znalh6y5e82oml2lr7to8s6ntab6mav"
_GLOVE = "https://huggingface.co/stanfordnlp/glove/resolve/main"
_CC, _CHARADES, _PDDL = "CC BY-NC-SA 4.0", "Charades' licence for non-commercial use", "PDDL 1.0"

# Sizes and SHA-256 sums, of the files that we have seen.
_SEEN = {
    "activitynet_cd/anet_test_iid.json": (
        354_327,
        "8b281eee04bc61f9282445d4ec343f647c54024e66e50d657a7d440584004c5b",
    ),
    "activitynet_cd/anet_test_ood.json": (
        1_366_568,
        "a374c9992b1c8940070e00aec0e5d9e12fe3888e03ccc60d2db41c4baec8b5da",
    ),
    "activitynet_cd/anet_val.json": (
        363_645,
        "4f772595ac7717f7b269f7b71dac5cbe7308159fbea5f8946e4aadae27fadbef",
    ),
    "charades/Charades_v1_test.csv": (
        1_173_833,
        "8b8b207b55fb95b949018027f69d83bd46cd844d15834f8f592ee8e7446173eb",
    ),
    "charades/Charades_v1_train.csv": (
        3_622_045,
        "59273c6dc2139ec7eb95b980fd26bc8529774b1ede0602f6ca90b546ed12f0fc",
    ),
    "charades_cd/charades_test_iid.json": (
        118_860,
        "c75e4393425a21842abc6d5f75deb5ee64c54d38148bcd4adac7417099b82566",
    ),
    "charades_cd/charades_test_ood.json": (
        500_447,
        "a73847ada163bfcbbad2f616311098e6139b63ca6f93f537ca41b01b81961166",
    ),
    "charades_cd/charades_train.json": (
        1_611_562,
        "e8bd49b87d6e166ba349035136396fa4bb3fbc8f85f9612544215624c7042651",
    ),
    "charades_cd/charades_val.json": (
        122_619,
        "05d451cbf0cc6441405d071440915974c52ea820a2627c8be4a6bbfff88cce3e",
    ),
    "charades_sta/charades_sta_test.txt": (
        186_686,
        "fab341679c20b0917173dcffffde367a71113fe63f3a645558cef2ebfbfefb55",
    ),
    "charades_sta/charades_sta_train.txt": (
        622_491,
        "47ec9b6b488fca753373d9cc29b07a959f7237a922cb29463cd088cd6198e805",
    ),
    "qvhighlights/highlight_test_with_gt.jsonl": (
        824_658,
        "bd50ec6bb5dd3f72571126ba5fdc7418efdd9219a9487984e483a02e2ce5d493",
    ),
    "qvhighlights/highlight_val_release.jsonl": (
        821_101,
        "f668a1eaea156ec5315e14718999cea043a8cf948d3cafbd8e8d655318c3cd02",
    ),
    "tacos/test.json": (
        246_672,
        "1c64c8a5ada2b812ee7e230d1577139c5ee8e1e5d9ae2141479c980a0c3fb847",
    ),
    "tacos/train.json": (
        601_727,
        "ee5e1527885122f0d3cf1dbfcf0efb0de0c54f8290937fe3ff8b5844742112e9",
    ),
    "tacos/val.json": (
        277_474,
        "f8f350e5727e8c0ab3ca2a5d4df93027dcd0546aebe8e2087ae220c850db59fe",
    ),
}


def _published(
    folder: str, address: str, names: str, licence: str | None = None, kind: str = "labels"
) -> list[Item]:
    items = [Item(f"{folder}/{name}", kind, f"{address}/{name}") for name in names.split()]
    seen = (_SEEN.get(item.path, (None, None)) for item in items)
    return [
        replace(item, size=size, sha256=sha256, licence=licence)
        for item, (size, sha256) in zip(items, seen, strict=True)
    ]


def _made(path: str, kind: str, maker: str, *sources: Item) -> Item:
    """It takes the licence of its first source."""
    made_from = _paths(sources)
    return Item(path, kind, licence=sources[0].licence, maker=maker, made_from=made_from)


def _paths(items: Iterable[Item]) -> tuple[str, ...]:
    return tuple(item.path for item in items)


_CD_SPLITS = "{0}_train.json {0}_val.json {0}_test_iid.json {0}_test_ood.json"
_glove_zips = [
    Item("glove/glove.840B.300d.zip", "archive", f"{_GLOVE}/glove.840B.300d.zip", size=2 * 10**9),
    Item("glove/glove.6B.zip", "archive", f"{_GLOVE}/glove.6B.zip"),
]
_glove_zips = [replace(item, licence=_PDDL) for item in _glove_zips]
_glove_840b = _made("glove/glove.840B.300d.txt", "words", "unpack_file", _glove_zips[0])
_glove_6b = _made("glove/glove.6B.300d.txt", "words", "unpack_file", _glove_zips[1])

_charades_cd = _published("charades_cd", f"{_CD}/Charades-CD", _CD_SPLITS.format("charades"))
_i3d = Item(
    "charades_cd/charades_i3d_rgb.hdf5",
    "features",
    "https://cloud.tsinghua.edu.cn/f/fd155bd64baf4359ada9/?dl=1",
)
_c3d_parts = Item(
    "activitynet_cd/parts",
    "parts",
    "https://cloud.tsinghua.edu.cn/d/203f17ed08ae41f69a0e/",
    by_hand=True,
)
_charades_tables = _published(
    "charades",
    f"{_TAN}/Charades-STA",
    "Charades_v1_train.csv Charades_v1_test.csv",
    _CHARADES,
    "durations",
)
_charades_sta = _published(
    "charades_sta", f"{_TAN}/Charades-STA", "charades_sta_train.txt charades_sta_test.txt"
)
_qv = _published(
    "qvhighlights",
    _DETR,
    "highlight_train_release.jsonl highlight_val_release.jsonl highlight_test_with_gt.jsonl",
    _CC,
)
_qv_archive = Item(
    "qvhighlights/moment_detr_features.tar.gz",
    "archive",
    "https://github.com/jayleicn/moment_detr",
    by_hand=True,
    size=8 * 10**9,
)

_vid_morp = Item(
    "charades_cd_clip/Vid-Morp.zip", "archive", "https://github.com/baopj/Vid-Morp/archive/HEAD.zip"
)
_clip = _made("charades_cd_clip/features", "features", "clip_features", _vid_morp, *_charades_cd)
_clip_labels = [
    _made(item.path.replace("_cd/", "_cd_clip/"), "labels", "clip_labels", item, _clip)
    for item in _charades_cd
]
_vtg_gpt = Item(
    "qvhighlights_captions/VTG-GPT.zip",
    "archive",
    "https://github.com/YoucanBaby/VTG-GPT/archive/HEAD.zip",
    licence="MIT",
)
_caption_labels = [
    _made(f"qvhighlights_captions/{name}.jsonl", "labels", "caption_labels", *_qv[1:])
    for name in ("train", "val", "iid", "ood")
]
_captions = _made(
    "qvhighlights_captions/features", "features", "caption_features", _vtg_gpt, *_caption_labels
)

# What the shipped configs of each dataset read. Labels stand first, since they list the videos.
DATASETS: Mapping[str, list[Item]] = {
    "charades_cd": [*_charades_cd, _i3d, _glove_840b],
    "activitynet_cd": [
        *_published("activitynet_cd", f"{_CD}/ActivityNet-CD", _CD_SPLITS.format("anet")),
        _made("activitynet_cd/activitynet_c3d_fc6_stride_1s.hdf5", "features", "join", _c3d_parts),
        _glove_840b,
    ],
    "activitynet_captions": [
        *_published("activitynet_captions", f"{_TAN}/ActivityNet", "train.json val.json test.json"),
        Item("activitynet_captions/sub_activitynet_v1-3.c3d.hdf5", "features", _TAN_FEATURES, True),
        _glove_6b,
    ],
    "charades_sta": [
        *(replace(item, companions=_paths(_charades_tables)) for item in _charades_sta),
        *_charades_tables,
        Item("charades_sta/vgg_rgb_features.hdf5", "features", _TAN_FEATURES, by_hand=True),
        _glove_6b,
    ],
    "qvhighlights": [
        *_qv,
        *(
            replace(_made(path, "features", "unpack_folder", _qv_archive), listed_in=_paths(_qv))
            for path in ("qvhighlights/slowfast_features", "qvhighlights/clip_features")
        ),
        _glove_6b,
    ],
    "tacos": [
        *_published("tacos", f"{_TAN}/TACoS", "train.json val.json test.json"),
        Item("tacos/tall_c3d_features.hdf5", "features", _TAN_FEATURES, by_hand=True),
        _glove_6b,
    ],
    "glove": [_glove_840b, _glove_6b],
    "charades_cd_clip": [
        *_clip_labels,
        replace(_clip, listed_in=_paths(_clip_labels)),
        _made("glove/glove.6B.300d.charades.txt", "words", "own_words", _glove_6b, *_charades_cd),
    ],
    "qvhighlights_captions": [
        *_caption_labels,
        replace(_captions, listed_in=_paths(_caption_labels)),
    ],
}
_SOURCES = [*_glove_zips, _c3d_parts, _qv_archive, _vid_morp, _vtg_gpt]
ITEMS = {item.path: item for items in (*DATASETS.values(), _SOURCES) for item in items}


def find(name: str | Path) -> Item | None:
    """The item that a config's path stands for, if it is one."""
    place = data_path(name).absolute()
    return next((item for item in ITEMS.values() if data_path(item.path).absolute() == place), None)


def required_path(name: str | Path, source: str = "") -> Path:
    """Resolve like `data_path`. A missing file is an error that says how to get it."""
    if not data_path(name).exists() and (item := find(name)):
        folder = item.path.partition("/")[0]
        # The name "glove" would bring both sets of vectors, which is 3 GB.
        wanted = folder if folder in DATASETS.keys() - {"glove"} else item.path
        source = f"run mmvg-curri download {wanted}"
    return existing_data_path(name, source)
