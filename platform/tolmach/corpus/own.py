"""A table with a row for each clip and translation: a user's own TSV, CSV or JSON Lines, or a manifest of fairseq's."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tolmach import recordings
from tolmach.audio import AudioError
from tolmach.corpus.addresses import audio_root_of, clips_of
from tolmach.corpus.cells import column, refuse
from tolmach.corpus.draft import UTTERANCE, Draft, firsts, gather, with_columns
from tolmach.corpus.naming import languages_of, read_languages, read_splits, split_of
from tolmach.corpus.tables import read_table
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
    "labelled_by": ["labeled_by"],
    **{trait: [] for trait in SPEAKER_TRAITS},
}


def read_own(root: Location, paths: Sequence[Location], files: Sequence[Location]) -> Draft:
    parts = {path: _read(root, path, audio_root_of(path, files)) for path in paths}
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
        raise InputError(f"{path} has neither a column `transcript` nor `translation`; for labelling, add an empty one")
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
    file, part, clip = clips_of(path, rows, audio_root)
    splits = read_splits(path, rows) if "split" in rows.column_names else None
    return with_columns(
        rows,
        **{name: column(rows, name) for name in ("speaker", *SPEAKER_TRAITS)},
        **{"clip": clip, "file": file, "part": part, "language": source, "target": target, "translation": translation},
        text=transcript,
        transcribed=pc.or_(recognition, pc.not_equal(transcript, "")),
        split=splits if splits is not None and pc.any(pc.not_equal(splits, "")).as_py() else split_of(path),
        table=path.under(root),
        labeller=column(rows, "labelled_by"),
    ).select([*UTTERANCE, "target", "translation", "split", "labeller"])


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
