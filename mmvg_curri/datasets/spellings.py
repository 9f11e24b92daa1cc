"""Reading windows out of a model's own words.

The text is scanned once for times. Two times in a row make a window if the few words around them
say so, which keeps the work linear in the text and leaves other numbers alone.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from mmvg_curri.structures import Window
from mmvg_curri.utils.errors import UserError

UNITS = ("seconds", "frames", "percent", "shares", "milliseconds")
_PER_SECOND = {"seconds": 1, "milliseconds": 1000}
_SIZES = {"h": 3600.0, "m": 60.0, "s": 1.0}
_OWN_UNITS = {"%": "percent", "pe": "percent", "ms": "milliseconds", "mi": "milliseconds"}
_NEAR = 60  # The characters beside a time that can say what it is.

_N = r"\d{1,9}(?:\.\d{1,20})?(?!\d)"
_ENDS = r"(?![a-z])"
_H, _M = rf"(?:hours?|hrs?|h){_ENDS}", rf"(?:(?:minutes?|mins?|m){_ENDS}|分钟?)"
_S = rf"(?:(?:seconds?|secs?|s){_ENDS}|秒)"
_TIME = re.compile(
    rf"""(?<![a-z\d])(?<!\d\.)(?:
        (?P<clock>\d{{1,4}}(?::[0-5]\d){{1,2}}(?:\.\d{{1,20}}|,\d{{3}})?)(?!\d)(?:\ ?(?:{_S}|{_M}))?
      | (?=\d)(?:(?P<h>{_N})\ ?{_H})?(?:[ ,]{{0,2}}(?P<m>{_N})\ ?{_M})?(?(h)|(?(m)|(?!)))
            (?:,?\ ?(?:and\ )?(?P<s>{_N})\ ?{_S})?
      | (?P<plain>{_N})(?:st|nd|rd|th)?[ -]??
            (?P<unit>%|percent{_ENDS}|(?:ms|milliseconds?){_ENDS}|{_S}|frames?{_ENDS})
      | (?P<bare>{_N})(?:st|nd|rd|th)?
    )""",
    re.VERBOSE,
)
# Words that may stand between a time and what introduces it.
_FILLER = (
    r"(?:[\W_]|\b(?:at|is|was|of|in|on|by|the|about|around|approximately|approx|roughly|exactly|"
    r"mark|time|timestamp|stamp|point|second|seconds|sec|s|t|frame|frames|index|number)\b)*"
)
_RANGE = re.compile(rf"(?:{_FILLER}?)(?:[-~→到至]|\b(?:to|until|till|through|thru)\b){_FILLER}")
_STARTS = re.compile(rf"(?:\b(?:start|begin|began|from|onset)[a-z]*|开始\w{{0,3}}){_FILLER}$")
_STOPS = re.compile(
    rf"(?:\b(?:end(?:s|ed|ing|time)?|finish[a-z]*|stop(?:s|ped|ping)?|conclud[a-z]+|until|till|to)"
    rf"\b|结束\w{{0,3}}){_FILLER}$"
)
_LASTS = re.compile(rf"\b(?:last(?:s|ed|ing)(?: for)?|for|duration){_FILLER}$")
_BETWEEN, _AND = re.compile(rf"\bbetween{_FILLER}$"), re.compile(rf"{_FILLER}and{_FILLER}")
_OPENS, _COMMA = re.compile(r"[\[({] ?['\"]?$"), re.compile(r"['\"]? ?[,;]? ?['\"]?")
_CLOSES = re.compile(r"['\"]? ?(?:, ?(?:0|1|0?\.\d{1,20}|1\.0) ?)?[\])}]")
_COUNTED = re.compile(
    r" (?:people|men|women|children|(?!this|was|has|its|as|is|shows|appears)[a-z]+[^su\W]s)\b"
)
_EDGE = r"the (?:very )?{}(?: of the (?:video|clip))?"
_FROM_START = re.compile(rf"from {_EDGE.format('(?:start|beginning)')} (?:to|until){_FILLER}$")
_TO_END = re.compile(rf" (?:to|until|till) {_EDGE.format('end')}\b(?!{_FILLER}\d)")
_WHOLE = re.compile(
    r"\b(?:whole|entire|full)(?: (?:duration|length) of the)? (?:video|clip)\b"
    r"|\bthroughout the (?:video|clip)\b|\bfrom (?:the )?(?:start|beginning) to (?:the )?"
    r"(?:end|finish)\b"
)
_DENIAL = re.compile(r"\b(?:no|not|never|cannot|unable|nowhere|absent|nothing)\b|n['’]t\b")


class _Time(NamedTuple):
    value: float
    unit: str | None  # None counts in the caller's unit.
    start: int
    end: int
    scale: float = 1.0  # Of "2 minutes", which "1 to 2 minutes" lends its first number.


def check_unit(unit: str, fps: float | None) -> None:
    """Refuse an unknown unit, frames without their rate, and a rate without frames."""
    if unit not in UNITS:
        raise UserError(f"the unit {unit!r} is none of {', '.join(UNITS)}")
    if (unit == "frames") != (fps is not None):
        raise UserError(
            "--unit frames and --fps, the frames that the model saw a second, go together"
        )
    if fps is not None and not 0 < fps < math.inf:
        raise UserError(f"--fps must be a number above 0, got {fps}")


def parse_windows(
    text: str, duration: float | None, unit: str = "seconds", fps: float | None = None
) -> list[Window]:
    """The (start, end) pairs in seconds that an answer names, in its order and each once.

    Args:
        duration: The video's seconds. If it is unknown, "the whole video" ends at infinity.
        unit: What the numbers count, also where the model calls them seconds. A clock time,
            minutes, "ms" and "%" mean what they say.
        fps: For frames, how many the model was shown a second.
    """
    check_unit(unit, fps if unit == "frames" else None)
    if not isinstance(text, str):
        raise UserError(f"an answer to parse must be text, got {text!r:.60}")
    length = math.inf if duration is None else duration

    def seconds(time: _Time) -> float:
        kind = time.unit or unit
        if kind in ("percent", "shares") and length == math.inf:
            raise UserError(f"answers in {kind} need the videos' durations; give --durations")
        if kind == "frames":
            return time.value / (fps or 1)
        if kind == "percent":
            return time.value * length / 100
        return time.value * length if kind == "shares" else time.value / _PER_SECOND[kind]

    text = _plain(_final_answer(text.lower()))
    times = list(_times(text))
    windows = [(seconds(first), seconds(last)) for first, last in _pairs(text, times)]
    for time in [] if windows else times:
        before, at = text[max(time.start - _NEAR, 0) : time.start], seconds(time)
        if _FROM_START.search(before) or (before.endswith(" first ") and _has_unit(text, time)):
            windows.append((0.0, at))
        elif _TO_END.match(text, time.end, time.end + 2 * _NEAR):
            windows.append((at, length))
        elif before.endswith((" last ", " final ")) and _has_unit(text, time):
            windows.append((max(length - at, 0.0) if length < math.inf else 0.0, length))
    if not windows and _WHOLE.search(text) and not _DENIAL.search(text):
        windows.append((0.0, length))
    return list(dict.fromkeys(windows))


def _final_answer(text: str) -> str:
    """The text without its reasoning."""
    for tag in ("think", "thinking", "reasoning"):
        before, _, after = text.rpartition(f"</{tag}>")
        # A template may have opened the tag, and an answer may stand before it.
        text = after + (before.partition(f"<{tag}>")[0] if f"<{tag}>" in before else "")
        text = text if "<answer>" in text else text.partition(f"<{tag}>")[0]
    if "<answer>" in text:
        return " ; ".join(part.partition("</answer>")[0] for part in text.split("<answer>")[1:])
    for mark in ("\\boxed", "final answer"):
        if mark in text and re.search(r"\d", rest := text.rpartition(mark)[2]):
            return rest
    return text


def _plain(text: str) -> str:
    """One spelling for dashes, spaces, time tokens and numbers."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").split())
    text = re.sub(r"[\u2010-\u2015\u2212]|<sep>|-?->", "-", text).replace("*", "")
    # Some models write one token a digit, and others one a time.
    text = re.sub(r"(?:<[\d.]>){2,}", lambda run: f" {run[0][1::3]} ", text)
    text = re.sub(r"(?<=\d>) ?(?=<(?:t|time) ?\d|<\d)", " - ", text)
    text = re.sub(r"<(?:t|time)? ?(\d[\d.:]{0,20})>", r" \1 ", text)
    text = re.sub(r"<(/?)([a-z| ]{1,20})>", lambda tag: " " if tag[1] else f" {tag[2]} ", text)
    text = re.sub(
        r"(?<![\d,\[(])\d{1,3}(?:,\d{3})+(?![\d\])]|,\d| ?- ?\d{1,3},\d{3} ?-)", _ungrouped, text
    )
    joint = r" ?(?:s|sec|seconds)? ?(?:-|to) ?"
    comma = rf"(?<![\d,.-])(\d{{1,5}}),(\d\d?{joint}\d{{1,5}}),(\d\d?)(?![\d,]| ?-)"
    return " " + " ".join(re.sub(comma, r"\1.\2.\3", text).split())


def _ungrouped(number: re.Match[str]) -> str:
    """12,500 is one number, unless it ends a clock time or another window."""
    before = number.string[max(number.start() - 1, 0) : number.start()]
    after = number.string[number.end() : number.end() + 1]
    return (
        number[0]
        if before in (":", ".") or (before == after == "-")
        else number[0].replace(",", "")
    )


def _times(text: str) -> Iterator[_Time]:
    for found in _TIME.finditer(text):
        if clock := found["clock"]:
            *upper, rest = clock.replace(",", ".").split(":")
            whole, _, decimals = rest.partition(".")
            minutes = sum(int(part) * 60**power for power, part in enumerate(reversed(upper)))
            # Through text, so that 1:02.3 is the very float that 62.3 is.
            yield _Time(float(f"{minutes * 60 + int(whole)}.{decimals}"), "seconds", *found.span())
        elif found["h"] or found["m"]:
            parts = [(float(found[n]), size) for n, size in _SIZES.items() if found[n]]
            total = sum(count * size for count, size in parts)
            yield _Time(total, "seconds", *found.span(), parts[0][1] if len(parts) == 1 else 1.0)
        else:
            unit = _OWN_UNITS.get((found["unit"] or "")[:2])
            yield _Time(float(found["plain"] or found["bare"]), unit, *found.span())


def _has_unit(text: str, time: _Time) -> bool:
    return time.unit is not None or not text[time.end - 1].isdigit()


def _pairs(text: str, times: list[_Time]) -> Iterator[tuple[_Time, _Time]]:
    """The times that are a window's start and end."""
    begun: _Time | None = None  # A start that waits for its end, which may come numbers later.
    index = 0
    while index < len(times):
        time, following = times[index], times[index + 1 : index + 2]
        before = text[max(time.start - _NEAR, times[index - 1].end if index else 0) : time.start]
        index += 1
        if not _has_unit(text, time) and _COUNTED.match(text, time.end, time.end + _NEAR):
            continue
        for last in following:
            gap = text[time.end : last.start]
            if len(gap) <= _NEAR and _joins(text, before, gap, last):
                if not _has_unit(text, time) and ":" not in text[last.start : last.end]:
                    time = time._replace(value=time.value * last.scale, unit=last.unit)
                yield time, last
                begun, index = None, index + 1
                break
            if (
                not begun
                and re.search(r"\bend\b[\w \"':=]*$", before)
                and _STARTS.search(gap[-_NEAR:])
            ):
                yield last, time  # An object that names its end first.
                index += 1
                break
        else:
            if begun and _STOPS.search(before):
                yield begun, time
                begun = None
            elif begun and _LASTS.search(before) and _has_unit(text, time):
                yield begun, time._replace(value=begun.value + time.value)
                begun = None
            elif _STARTS.search(before):
                begun = time


def _joins(text: str, before: str, gap: str, last: _Time) -> bool:
    """Whether the `gap` between two times makes them one window."""
    if not _has_unit(text, last) and _COUNTED.match(text, last.end, last.end + _NEAR):
        return False
    if _COMMA.fullmatch(gap):
        if _OPENS.search(before):
            return bool(_CLOSES.match(text, last.end))
        return len(before) < 2 and len(text) - last.end < 2 and len(text) < _NEAR
    if _AND.fullmatch(gap):
        return bool(_BETWEEN.search(before))
    # A dash after a line's end or a comma starts the next item of a list.
    return bool(_RANGE.fullmatch(gap)) and not re.match(r" ?[,.;:\])]", gap)
