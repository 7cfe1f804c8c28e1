"""A table with a row for each clip and translation: a user's own TSV, CSV or JSON Lines, or a manifest of fairseq's."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from tolmach import recordings
from tolmach.audio import AudioError
from tolmach.corpus.common_voice import OUTSIDE
from tolmach.corpus.draft import UTTERANCE, Draft, firsts, gather, with_columns
from tolmach.corpus.naming import languages_of, read_languages, read_splits, split_of
from tolmach.corpus.tables import column, read_table, refuse
from tolmach.errors import InputError
from tolmach.manifest import SPEAKER_TRAITS
from tolmach.storage import Location

COLUMNS = {
    "audio": ["audio_path", "audio_file", "audio_filepath", "wav", "path", "file", "file_name", "file_path"],
    "transcript": ["transcription", "sentence", "source_text", "src_text", "text"],
    "translation": ["target_text", "tgt_text"],
    "source_language": ["source_lang", "src_lang", "src_language", "language", "lang", "locale"],
    "target_language": ["target_lang", "tgt_lang", "tgt_language"],
    "source": ["src"],  # a language too, but only beside `target`: alone, it often says where a clip is from
    "target": ["tgt"],
    "speaker": ["speaker_id", "client_id", "spk"],
    "split": ["set", "subset", "partition"],
    "start": ["start_time", "start_s", "start_sec", "start_seconds", "begin", "begin_time", "offset"],
    "end": ["end_time", "end_s", "end_sec", "end_seconds", "stop", "stop_time"],
    "other_times": [f"{end}_{unit}" for end in ("start", "begin", "end") for unit in ("ms", "frame", "sample")],
    "duration": [],
    "id": [],
    **{trait: [] for trait in SPEAKER_TRAITS},
}
_PART = r"(?s)^(?P<file>.*?)(?::(?P<start>\d+):(?P<count>\d+)|#(?P<part>row=\d+))?$"
_TIME = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?|[.,]\d+)(?:e([-+]?\d{1,2}))?\s*s?", re.ASCII | re.IGNORECASE
)


def read_own(root: Location, paths: Sequence[Location], files: Sequence[Location]) -> Draft:
    parts = {path: _read(root, path, _audio_root(path, files)) for path in paths}
    unsplit = [path for path, rows in parts.items() if "" in rows["split"][:1].to_pylist()]
    if unsplit and len(unsplit) < len(parts):
        raise InputError(
            f"{unsplit[0]} has no split, unlike the tables beside it: add a column `split`, or move it away"
        )
    rows = pa.concat_tables(parts.values())
    # A row without a clip is like no other.
    nowhere = pc.if_else(
        pc.equal(rows["file"], ""), pc.binary_join_element_wise(rows["table"], rows["line"].cast(pa.string()), ":"), ""
    )
    same = firsts(rows["language"], rows["file"], rows["part"], nowhere)
    return gather(rows, same, any(map(_is_ready_made, parts.values())))


def _read(root: Location, path: Location, audio_root: Location) -> pa.Table:
    rows = read_table(path, ["audio"], list(COLUMNS)[1:], COLUMNS)
    if not {"transcript", "translation"} & set(rows.column_names):
        raise InputError(f"{path} has neither a column `transcript` nor `translation`")
    if "other_times" in rows.column_names:
        raise InputError(f"{path} gives times in milliseconds, frames or samples: give `start` and `end` in seconds")
    refuse(path, rows["line"], pc.match_substring(rows["audio"], "\0"), "the path holds a NUL character")
    source, target = _languages(root, path, rows)
    transcript, translation = column(rows, "transcript"), column(rows, "translation")
    # fairseq's manifests for recognition give the transcript as the text to write.
    recognition = pc.or_(pc.equal(source, target), pc.and_(pc.equal(target, ""), "asr" in path.stem.lower().split("_")))
    transcript = pc.if_else(pc.and_(recognition, pc.equal(transcript, "")), translation, transcript)
    translation, target = (pc.if_else(recognition, "", cells) for cells in (translation, target))
    unlabelled = pc.and_(pc.equal(target, ""), pc.not_equal(translation, ""))
    refuse(path, rows["line"], unlabelled, "the translation has no language: fill a column `target_language`")
    file, part, clip = _clips(path, rows, audio_root)
    splits = read_splits(path, rows) if "split" in rows.column_names else None
    return with_columns(
        rows,
        **{name: column(rows, name) for name in ("speaker", *SPEAKER_TRAITS)},
        **{"clip": clip, "file": file, "part": part, "language": source, "target": target, "translation": translation},
        text=transcript,
        transcribed=pc.or_(recognition, pc.is_in(source, source.filter(pc.not_equal(transcript, "")).unique())),
        split=splits if splits is not None and pc.any(pc.not_equal(splits, "")).as_py() else split_of(path),
        table=path.under(root),
    ).select([*UTTERANCE, "target", "translation", "split"])


def _languages(root: Location, path: Location, rows: pa.Table) -> list[pa.ChunkedArray]:
    found = []
    for side, named in zip(("source", "target"), languages_of(path, root), strict=True):
        names = [f"{side}_language", *[side] * ("target" in rows.column_names)]
        if given := [name for name in names if name in rows.column_names]:
            found.append(read_languages(path, rows, given[0]))
        else:
            found.append(
                pa.chunked_array(
                    [pa.repeat(named * (side == "source" or "translation" in rows.column_names), len(rows))]
                )
            )
    fault = "the speech has no language: fill a column `source_language`, or name the table like fr_en.tsv"
    refuse(path, rows["line"], pc.equal(found[0], ""), fault)
    return found


def _clips(path: Location, rows: pa.Table, audio_root: Location) -> tuple[pa.ChunkedArray, ...]:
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


def _audio_root(path: Location, files: Sequence[Location]) -> Location:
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


def _is_ready_made(rows: pa.Table) -> bool:
    """Whether a table lists features. A zip file's first member speaks for it."""
    if pc.any(pc.ends_with(rows["file"], ".npy")).as_py():
        return True
    for row in rows.filter(pc.starts_with(rows["part"], "bytes=")).slice(0, 1).to_pylist():
        try:
            return recordings.Reader().read(row["file"], row["part"]).startswith(recordings.NPY)
        except AudioError:
            pass
    return False
