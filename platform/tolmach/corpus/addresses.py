"""Where a row's audio is: its path, and its place in an archive or its times in a recording."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from tolmach.corpus.cells import column, refuse
from tolmach.corpus.common_voice import OUTSIDE
from tolmach.errors import InputError
from tolmach.storage import Location

_PART = r"(?s)^(?P<file>.*?)(?::(?P<start>\d+):(?P<count>\d+)|#(?P<part>row=\d+))?$"
_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?|[.,]\d+)(?:e([-+]?\d{1,2}))?\s*s?", re.ASCII | re.IGNORECASE
)


def clips_of(path: Location, rows: pa.Table, audio_root: Location) -> tuple[pa.ChunkedArray, ...]:
    """Each row's file, its part of that, and its clip's name."""
    typed = pc.replace_substring_regex(pc.replace_substring(rows["audio"], "\\", "/"), r"^(file://|(\./)+)", "")
    refuse(path, rows["line"], pc.match_substring_regex(typed, OUTSIDE), "the path {} leads outside its corpus", typed)
    allowed = "^(/|s3://[a-z0-9._-]+/)" if path.is_local else "^" + re.escape("/".join(str(path).split("/")[:3]) + "/")
    absolute = pc.match_substring_regex(typed, "^/|://")
    foreign = pc.and_not(absolute, pc.match_substring_regex(typed, allowed))
    refuse(path, rows["line"], foreign, "the path {} leads outside its corpus", typed)
    found = pc.extract_regex(typed, _PART)
    name, start, count, part = (pc.struct_field(found, field) for field in ("file", "start", "count", "part"))
    zipped = pc.ends_with(pc.utf8_lower(name), ".zip")
    ranged = pc.binary_join_element_wise(pc.if_else(zipped, "bytes=", "samples="), start, ",", count, "")
    part = pc.if_else(pc.equal(start, ""), part, ranged)
    file = pc.if_else(
        pc.or_(absolute, pc.equal(name, "")), name, pc.binary_join_element_wise(str(audio_root), name, "/")
    )
    for archive in file.filter(zipped).unique().to_pylist():  # fairseq writes absolute paths, which a move breaks
        if not Location(archive).is_file() and (beside := path.parent / Location(archive).name).is_file():
            file = pc.if_else(pc.equal(file, archive), str(beside), file)
    clip = pc.if_else(pc.and_(pc.not_equal(part, ""), pc.not_equal(column(rows, "id"), "")), column(rows, "id"), typed)
    if {"start", "end"} & set(rows.column_names):
        times = pa.chunked_array([_stretches(path, rows)], pa.string())
        timed = pc.not_equal(times, "")
        refuse(path, rows["line"], pc.and_(timed, pc.not_equal(part, "")), "a clip inside an archive cannot have times")
        part, clip = (
            pc.if_else(timed, times, part),
            pc.if_else(timed, pc.binary_join_element_wise(clip, times, "#"), clip),
        )
    return file, part, clip


def _stretches(path: Location, rows: pa.Table) -> list[str]:
    if "start" in rows.column_names:
        unsaid = pc.and_(pc.equal(rows["start"], ""), pc.not_equal(column(rows, "end"), ""))
        refuse(path, rows["line"], unsaid, "there is an end but no start: write 0 for the recording's beginning")
    found = []
    for start, end, duration in zip(
        *(_seconds(path, rows, name) for name in ("start", "end", "duration")), strict=True
    ):
        stop = end if end is not None else (start or 0) + duration if duration is not None else math.inf
        found.append("" if start is None and end is None else f"t={round(start or 0.0, 6)},{round(stop, 6)}")
    return found


def _seconds(path: Location, rows: pa.Table, name: str) -> list[float | None]:
    """Seconds with a point or a comma, or hours:minutes:seconds."""
    cells, found = column(rows, name), list[float | None]()
    cells = pc.replace_substring_regex(cells, r"^(\d{1,3})(?:,(\d{3}\.)|[.\pZ](\d{3},))", r"\1\2\3")  # 1,200.5
    thousands = pc.match_substring_regex(cells, r"^[1-9]\d{0,2},\d{3}$")
    if not pc.any(pc.and_not(pc.match_substring_regex(cells, r"^[\d:]*,\d*$"), thousands)).as_py():
        refuse(
            path, rows["line"], thousands, f"{name} {{}} could be decimals or thousands: write it with a point", cells
        )
    for cell, line in zip(cells.to_pylist(), rows["line"].to_pylist(), strict=True):
        if cell and not (match := _TIME.fullmatch(cell)):
            raise InputError(f"{path}, line {line}: {name} is {cell!r}: write seconds like 83.5, or 0:01:23.5")
        if cell and match:
            hours, minutes, seconds, power = match.groups("0")
            found.append(float(hours) * 3600 + float(minutes) * 60 + float(f"{seconds.replace(',', '.')}e{power}"))
        else:
            found.append(None)
    return found


def audio_root_of(path: Location, files: Sequence[Location]) -> Location:
    """A table's paths start from its own folder, unless fairseq's configuration beside it says otherwise."""
    for file in files:
        if file.parent == path.parent and re.fullmatch(r"config.*\.yaml", file.name):
            with file.open() as opened:
                try:
                    named = str(yaml.safe_load(opened.read()).get("audio_root") or ".")
                except (yaml.YAMLError, AttributeError):
                    raise InputError(
                        f"{file} is not one of fairseq's configurations: mend it or move it away"
                    ) from None
            if re.search(OUTSIDE, named):
                raise InputError(f"{file}: audio_root {named!r} leads outside its corpus")
            if named != "." and path.is_local and (folder := path.parent / named.rstrip("/")).is_dir():
                return folder
    return path.parent
