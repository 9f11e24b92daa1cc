"""Write videos/ and labels.csv: simulated videos in which three shapes appear in turn."""

import csv
import random
import sys
from pathlib import Path

import av
from PIL import Image, ImageDraw

FPS, SIZE, SECONDS = 4, 128, 12
COLOURS, SHAPES = ["red", "blue"], {"triangle": 3, "square": 4, "circle": 40}


def picture(colour, shape, background):
    image = Image.new("RGB", (SIZE, SIZE), background)
    place = (random.randint(48, 80), random.randint(48, 80), random.randint(30, 42))
    ImageDraw.Draw(image).regular_polygon(place, SHAPES[shape], fill=colour)
    return image


def write_video(path):
    """Return the video's (start, end, sentence) labels."""
    things = random.sample([(colour, shape) for colour in COLOURS for shape in SHAPES], 3)
    edges = [0, random.randint(2, 5), random.randint(7, 10), SECONDS]
    background = tuple(random.randint(200, 255) for _ in range(3))
    labels = []
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=FPS, width=SIZE, height=SIZE)
        for (colour, shape), start, end in zip(things, edges, edges[1:], strict=False):
            labels.append((start, end, f"a {colour} {shape}"))
            for _ in range((end - start) * FPS):
                frame = av.VideoFrame.from_image(picture(colour, shape, background))
                file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return labels


random.seed(0)
Path("videos").mkdir(exist_ok=True)
with open("labels.csv", "w", newline="") as table:
    writer = csv.writer(table)
    writer.writerow(["video", "start", "end", "sentence", "duration"])
    for index in range(int(sys.argv[1]) if len(sys.argv) > 1 else 60):
        for label in write_video(Path(f"videos/shapes{index:02}.mp4")):
            writer.writerow([f"shapes{index:02}.mp4", *label, SECONDS])
