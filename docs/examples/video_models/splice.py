"""Splice a small test set from three videos of github.com/intel-iot-devkit/sample-videos.

Usage: python splice.py FOLDER_OF_THE_THREE OUT

Each video shows a car park, into which a stretch of one of the other two is cut. That stretch is
the moment, so the labels are exact. Train has labels only, for the blind baselines.
"""

import csv
import sys
from pathlib import Path

import av
import numpy as np

RATE, SECONDS, COUNTS = 5, 30, {"train": 300, "test": 30}
MOMENTS = {
    "plastic water bottles": "bottle-detection.mp4",
    "a room with a wooden floor": "one-by-one-person-detection.mp4",
}
source, out = map(Path, sys.argv[1:])


def pictures(name):
    found = []
    with av.open(source / name) as file:
        for frame in file.decode(video=0):
            if frame.time >= len(found) / RATE:
                found.append(frame.to_ndarray(width=640, height=360, format="rgb24"))
    return found


def write(path, frames):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=RATE, width=640, height=360)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode())


(out / "videos").mkdir(parents=True)
random, background = np.random.default_rng(0), pictures("car-detection.mp4")[: SECONDS * RATE]
footage = {sentence: pictures(name) for sentence, name in MOMENTS.items()}
for split, count in COUNTS.items():
    rows = [["video", "sentence", "start", "end", "duration"]]
    for number in range(count):
        sentence, length = list(MOMENTS)[number % 2], random.integers(6, 13)
        start = random.integers(SECONDS - length + 1)
        rows.append([f"{split}{number}", sentence, start, start + length, SECONDS])
        if split == "test":
            first = random.integers(len(footage[sentence]) - length * RATE)
            moment = footage[sentence][first : first + length * RATE]
            frames = background[: start * RATE] + moment + background[(start + length) * RATE :]
            write(out / f"videos/test{number}.mp4", frames)
    with (out / f"{split}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
