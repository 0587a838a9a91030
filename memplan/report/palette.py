"""Colours for a light and a dark background.

Meaning rests on blue against orange, which every common colour blindness keeps apart, and lines
differ in their dashes as well.
"""

TONES = 3
"""The shades of each fill. They only tell a buffer from its neighbours."""

SHADES = [f"{kind}{tone}" for kind in ("buffer", "peak") for tone in range(TONES)]

LIGHT = {
    "paper": "#ffffff",
    "panel": "#f6f8fa",
    "rule": "#d9dee5",
    "ink": "#17202b",
    "muted": "#566272",
    "accent": "#1c63ab",
    "alert": "#a84a00",
    "buffer0": "#a9cdee",
    "buffer1": "#84b6e4",
    "buffer2": "#63a0d8",
    "warm": "#fdebcb",
    "peak0": "#fcd08a",
    "peak1": "#f8ba5c",
    "peak2": "#f0a232",
    "label": "#101820",
}

DARK = {
    "paper": "#0f141a",
    "panel": "#171e27",
    "rule": "#2e3845",
    "ink": "#eef2f6",
    "muted": "#9ba8b8",
    "accent": "#7cb8f2",
    "alert": "#ffb454",
    "buffer0": "#21507f",
    "buffer1": "#29629a",
    "buffer2": "#3273b2",
    "warm": "#53381a",
    "peak0": "#864a08",
    "peak1": "#9a570a",
    "peak2": "#ae630b",
    "label": "#ffffff",
}
