"""Windows out of free text."""

import json
import math
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmvg_curri import UserError
from mmvg_curri.evaluation import parse_windows

ONE = [
    "The event happens in 6.5 - 72 seconds.",
    "6.5s–72s",
    "6.5s~72s",
    "6.5-72",
    "６.５ － ７２",
    "6,5 to 72,0 seconds",
    "6.5, 72",
    "(6.5, 72)",
    "[[6.5, 72, 0.83]]",
    '["6.5", "72"]',
    "**6.5** to **72** seconds",
    "Start: 6.5, End: 72",
    "start_time=6.5 end_time=72",
    "- Start time: 6.5 seconds\n- End time: 72 seconds",
    "1. **Start Time:** 0:06.5\n2. **End Time:** 1:12",
    '{"end": 72, "start": 6.5}',
    '{"event": "2 dogs", "start_sec": 6.5, "end_sec": 72, "confidence": 0.9}',
    "<start>6.5</start><end>72</end>",
    "It begins at around 6.5 s, when 2 dogs enter, and finishes at about 72 s.",
    "It starts at 6.5 seconds and lasts for 65.5 seconds.",
    "It starts at the 6.5-second mark and ends at the 72-second mark.",
    "From the 6.5 second mark to the 72 second mark, 2-3 people dance.",
    "between 6.5s and 72s",
    "Person 2 opens door 3 from 6.5 until 72.",
    "From second 6.5 to second 72",
    "From 6.5 seconds to 1 minute and 12 seconds.",
    "6.5s - 1m12s",
    "00:00:06,500 --> 00:01:12,000",
    "[0:06.5, 1:12]",
    "6500 ms to 72,000 ms",
    "<0><0><6><.><5><sep><0><7><2><.><0><sync>",
    "<6.5><72>",
    "从6.5秒到72秒",
    "The video lasts 90 seconds. It happens from 6.5 to 72 seconds (6.5 - 72).",
    "<think>From 1 to 2?</think> From 6.5 to 72.",
    "From 1 to 2, perhaps.</think><answer>6.5 to 72",
    "I tried 1 to 2. Final answer: 6.5 to 72",
    "Not 1-2 but \\boxed{[6.5, 72]}",
    "[[6.5, 72], [80, 8",
]
NONE = [
    "",
    "[]",
    "It happens at 14 seconds.",
    "It starts at 14 seconds.",
    "There are 2 to 3 people and 4 chairs.",
    "At 4 and 11 seconds.",
    "<think>From 2 to 5, or",
    "The dog does not appear in the entire video.",
    "[1, 2, 3, 4]",
    "An mp4-264 file.",
]


@pytest.mark.parametrize("text", ONE)
def test_spellings_of_one_window(text):
    assert parse_windows(text, 90) == [(6.5, 72)]


@pytest.mark.parametrize("text", NONE)
def test_text_without_a_window(text):
    assert parse_windows(text, 90) == []


@pytest.mark.parametrize(
    ("text", "options", "windows"),
    [
        ("3-9, 30-41", {}, [(3, 9), (30, 41)]),
        ("3-9,30-41", {}, [(3, 9), (30, 41)]),
        ("1. 3 - 9\n2. 30 - 41", {}, [(3, 9), (30, 41)]),
        ("- 3 to 9\n- 30 to 41", {}, [(3, 9), (30, 41)]),
        ('[{"start": 3, "end": 9}, {"start": 30, "end": 41}]', {}, [(3, 9), (30, 41)]),
        ('[{"end": 9, "start": 3}, {"end": 41, "start": 30}]', {}, [(3, 9), (30, 41)]),
        ("[100,200]", {}, [(100, 200)]),
        ("100-200,300-400", {}, [(100, 200), (300, 400)]),
        ("from 1 to 1.5 minutes", {}, [(60, 90)]),
        ("1:02:03 to 1h 3min", {}, [(3723, 3780)]),
        ("20% to 50%", {}, [(18, 45)]),
        ("In the first 10 seconds.", {}, [(0, 10)]),
        ("In the last 10 seconds.", {}, [(80, 90)]),
        ("From the beginning to 12 s.", {}, [(0, 12)]),
        ("From 12 s to the end of the video.", {}, [(12, 90)]),
        ("It goes on throughout the video.", {}, [(0, 90)]),
        ("From 19 to 12.", {}, [(19, 12)]),
        ("Frames 6-15", dict(unit="frames", fps=0.5), [(12, 30)]),
        ("6 to 15 seconds", dict(unit="frames", fps=0.5), [(12, 30)]),
        ("0:06 to 0:15", dict(unit="frames", fps=0.5), [(6, 15)]),
        ("<2> to <50>", dict(unit="percent"), [(1.8, 45)]),
        ("[0.2, 0.5]", dict(unit="shares"), [(18, 45)]),
        ("From 12,500 to 19,000", dict(unit="milliseconds"), [(12.5, 19)]),
    ],
)
def test_several_windows_and_other_units(text, options, windows):
    assert parse_windows(text, 90, **options) == windows


def test_the_shared_spellings(shared):
    for line in (shared / "cases/answers/spellings.jsonl").read_text().splitlines():
        row = json.loads(line)
        wanted = [pytest.approx(tuple(window)) for window in row.pop("windows")]
        assert parse_windows(**row) == wanted, row


def test_a_unit_is_never_guessed():
    for options in (dict(unit="frames"), dict(unit="frames", fps=0), dict(unit="minutes")):
        with pytest.raises(UserError):
            parse_windows("1 to 2", 90, **options)
    with pytest.raises(UserError, match="durations"):
        parse_windows("1 to 2", None, "percent")


PIECES = st.sampled_from(
    [*"0159.,:-[]<>% s", "to", "from", "start", "end", "min", "and", "<think>"]
)


@given(st.lists(PIECES).map("".join) | st.text())
def test_any_text_gives_finite_pairs(text):
    assert all(math.isfinite(a) and math.isfinite(b) for a, b in parse_windows(text, 90))


@pytest.mark.parametrize(
    "piece", ["1", "1 - ", "[1, ", "start 1 ", "<1>", "<think>", "1,000", "1m "]
)
def test_the_steps_grow_no_faster_than_the_text(piece):
    def calls(count):
        made = []
        sys.setprofile(lambda *_: made.append(1))
        try:
            parse_windows(piece * count, 90)
        finally:
            sys.setprofile(None)
        return len(made)

    calls(1)
    assert calls(4000) < 11 * calls(400)
