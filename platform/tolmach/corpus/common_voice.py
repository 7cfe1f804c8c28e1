"""Common Voice, of any release: `clips/`, `validated.tsv` and perhaps the tables of its own splits."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import column, refuse
from tolmach.corpus.draft import USE, UTTERANCE, Draft, firsts, listed, with_columns
from tolmach.corpus.tables import read_table
from tolmach.errors import InputError
from tolmach.manifest import SPEAKER_TRAITS, SPLITS
from tolmach.storage import Location
from tolmach.tasks import is_code, standard

VALIDATED = "validated.tsv"
OUTSIDE = r"(^|[/\\])\.\.([/\\]|$)"
_ALIASES = {"accent": ["accents"]}


def read_clips(path: Location, root: Location, language: str | None = None) -> tuple[pa.Table, pa.Table]:
    """A table's clips as utterances, each with its `path`; and the rows that repeat a clip."""
    rows = read_table(path, ("path", "sentence"), ("client_id", "locale", *SPEAKER_TRAITS), _ALIASES)
    names, clips = clip_names(rows["path"]), path.parent / "clips"
    outside = pc.match_substring_regex(names, f"^/|{OUTSIDE}")
    refuse(path, rows["line"], outside, "the path {} leads outside the clips folder", names)
    rows = with_columns(
        rows,
        **{trait: column(rows, trait) for trait in SPEAKER_TRAITS},
        path=names,
        clip=pc.binary_join_element_wise(clips.under(root), names, "/"),
        file=pc.binary_join_element_wise(str(clips), names, "/"),
        part="",
        language=language or _language(path, rows),
        text=rows["sentence"],
        transcribed=True,
        speaker=column(rows, "client_id"),
        table=path.under(root),
    ).select([*UTTERANCE, "path"])
    first = firsts(names) == np.arange(len(rows))
    return rows if first.all() else rows.filter(first), listed(rows.filter(~first), "duplicate of an earlier row")


def clip_names(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Early tables leave out `.mp3`."""
    return pc.if_else(pc.match_substring(paths, "."), paths, pc.binary_join_element_wise(paths, "mp3", "."))


def read_common_voice(path: Location, root: Location, beside: Sequence[Location]) -> Draft:
    """For recognition. Clips that the tables of splits `beside` it do not list are left to the splitter."""
    spoken, repeated = read_clips(path, root)
    splits = np.full(len(spoken), path.stem.lower() if path.stem.lower() in SPLITS else "", object)
    for split in SPLITS:
        for table in (table for table in beside if table.name.lower() == f"{split}.tsv" and table != path):
            members = read_clips(table, root, spoken["language"][0].as_py() if len(spoken) else "und")[0]
            unlisted = members.filter(pc.invert(pc.is_in(members["path"], spoken["path"].combine_chunks())))
            spoken, splits = pa.concat_tables([spoken, unlisted]), np.append(splits, [""] * len(unlisted))
            splits[pc.is_in(spoken["path"], members["path"].combine_chunks()).to_numpy()] = split
    uses = with_columns(
        spoken, utterance=np.arange(len(spoken)), language="", text="", labeller="", split=pa.array(splits, pa.string())
    )
    return Draft(spoken.select(UTTERANCE), uses.select(USE), repeated)


def _language(path: Location, rows: pa.Table) -> str:
    for code in [*column(rows, "locale")[:1].to_pylist(), path.parent.name]:
        if is_code(code):
            return standard(code)
    raise InputError(f"{path}: cannot tell its language; add a column `locale`, or name its folder like fr or zh-CN")
