"""Keep the rows that a reviewed list marks out of training."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import refuse
from tolmach.corpus.draft import listed, listed_uses, with_columns
from tolmach.corpus.tables import read_table
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.storage import Location

_YES, _NO = ["yes", "y", "x", "1", "true"], ["no", "n", "0", "false", ""]
_AT_ONCE = 100_000


def identities(manifest: Manifest, translations: pa.Table | None, utterances: np.ndarray) -> pa.ChunkedArray:
    """Names for `translations` of the `utterances`, or for those themselves, that last as long as their content does.

    So a list still holds when lines move, and a corrected row is trained on again.
    """
    names = []
    for start in range(0, len(utterances), _AT_ONCE):
        spoken = manifest.utterances.select(["clip", "language", "text"]).take(utterances[start : start + _AT_ONCE])
        parts = [pc.replace_substring_regex(spoken["clip"], ".*/", ""), spoken["language"], spoken["text"]]
        parts += (
            [] if translations is None else translations.select(["language", "text"]).slice(start, _AT_ONCE).columns
        )
        rows = pc.binary_join_element_wise(*parts, "\0").cast(pa.binary()).to_pylist()
        names.append(pa.array([f"row-{hashlib.sha256(row).hexdigest()[:16]}" for row in rows]))
    return pa.chunked_array(names, pa.string())


def exclude(manifest: Manifest, lists: Sequence[str]) -> Manifest:
    """A list's `id` names a translation, or a clip with all its translations. Dev and test keep their rows."""
    if not lists:
        return manifest
    spoken, translations = manifest.utterances, manifest.translations
    owner = translations["utterance"].to_numpy()
    names = identities(manifest, None, np.arange(len(spoken))), identities(manifest, translations, owner)
    marked = pa.concat_arrays([_marked(Location.of(path), names) for path in lists])
    no_clip, no_row = (
        pc.and_(pc.is_in(some, marked), pc.equal(table["split"], "train")).to_numpy()
        for some, table in zip(names, (spoken, translations), strict=True)
    )
    no_row = no_row | no_clip[owner]
    reason = "marked in an --exclude list"
    gone = listed(spoken.filter(no_clip), reason), listed_uses(translations.filter(no_row), spoken, reason)
    return replace(
        manifest,
        utterances=spoken.filter(~no_clip),
        translations=with_columns(translations.filter(~no_row), utterance=((~no_clip).cumsum() - 1)[owner[~no_row]]),
        left_out=pa.concat_tables([manifest.left_out, *gone]),
    )


def _marked(path: Location, known: Sequence[pa.ChunkedArray]) -> pa.Array:
    rows = read_table(path, ["id"], ["exclude"])
    names = pc.utf8_lower(rows["id"])
    if len(rows) and not any(pc.any(pc.is_in(some, names.combine_chunks())).as_py() for some in known):
        raise InputError(f"no row of {path} is in this corpus: was the list made for another?")
    if "exclude" not in rows.column_names:
        return names.combine_chunks()
    answers = pc.utf8_lower(rows["exclude"])
    unclear = pc.invert(pc.is_in(answers, pa.array(_YES + _NO)))
    refuse(path, rows["line"], unclear, "exclude is {}: write yes or no", rows["exclude"])
    return names.filter(pc.is_in(answers, pa.array(_YES))).combine_chunks()
