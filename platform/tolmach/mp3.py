"""Count an MP3's frames. Common Voice's clips have no header that gives their length, so decoders only estimate it."""

from typing import NamedTuple

_KILOBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),  # MPEG-1, layer III
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),  # MPEG-2 and 2.5
}
_RATES = (44_100, 48_000, 32_000, 0)
_TAG_HEADER = 10


class Stream(NamedTuple):
    start: int  # of the first frame, in bytes
    samples: int
    cut: bool  # the file ends within a frame
    states_length: bool


def walk(content: bytes) -> Stream:
    place = samples = 0
    while content.startswith(b"ID3", place) and len(content) >= place + _TAG_HEADER:
        size = sum(byte << 7 * power for power, byte in enumerate(content[place + 9 : place + 5 : -1]))
        place += _TAG_HEADER + size
    start, sizes = place, {}
    while len(header := content[place : place + 3]) == 3:
        if header not in sizes:
            sizes[header] = _frame(*header)
        size, count = sizes[header]
        if not size:
            break  # at a closing tag, or at junk that the decoder will judge
        place, samples = place + size, samples + count
    first = content[start : start + 48]
    return Stream(start, samples, place > len(content), b"Xing" in first or b"Info" in first)


def _frame(sync: int, kind: int, coding: int) -> tuple[int, int]:
    """A frame's bytes and samples, or zeros if this is no frame's header."""
    version = kind >> 3 & 3
    rate, kilobits = _RATES[coding >> 2 & 3] >> (2, 0, 1, 0)[version], _KILOBITS[version == 3][coding >> 4]
    if sync != 0xFF or kind & 0xE6 != 0xE2 or version == 1 or not rate or not kilobits:
        return 0, 0
    samples = 1152 if version == 3 else 576
    return samples * 125 * kilobits // rate + (coding >> 1 & 1), samples


def inflated(content: bytes, stream: Stream, factor: float) -> bytes:
    """The same audio behind an empty tag that makes the file `factor` times as large, and so the estimate too."""
    size = min(int(len(content) * factor), 2**28 - 1)
    return (
        b"ID3\4\0\0" + bytes(size >> 7 * power & 0x7F for power in (3, 2, 1, 0)) + bytes(size) + content[stream.start :]
    )
