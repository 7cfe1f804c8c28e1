"""CoVoST 2's released layout: `<lang>/clips/`, `<lang>/validated.tsv` and `covost_v2.<source>_<target>.tsv`."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import refuse
from tolmach.corpus.common_voice import VALIDATED, clip_names, read_clips
from tolmach.corpus.draft import RAW_SPLITS, USE, UTTERANCE, Draft, combine, listed, with_columns
from tolmach.corpus.losses import is_too_much
from tolmach.corpus.tables import read_table
from tolmach.errors import InputError
from tolmach.storage import Location
from tolmach.tasks import PAIR, canonical, standard

_TABLE_NAME = re.compile(rf"covost_v2\.{PAIR}\.tsv", re.IGNORECASE)
_EXCERPT = 0.1


def read_covost(root: Location, paths: Sequence[Location], files: Sequence[Location], max_loss: float) -> Draft:
    """Read the `covost_v2` tables at `paths`, with the Common Voice tables among `files` that they refer to."""
    tables: dict[str, dict[str, Location]] = {}
    for path in paths:
        if not (match := _TABLE_NAME.fullmatch(path.name)):
            raise InputError(f"{path}: cannot tell the languages from this name; expected one like covost_v2.fr_en.tsv")
        source, target = canonical(match["source"]), canonical(match["target"])
        if (other := tables.setdefault(source, {}).setdefault(target, path)) != path:
            raise InputError(f"{other} and {path} are both tables for {source}-{target}: keep one")
    drafts = [
        _read_language(root, source, by_target, _find_validated(root, files, source, min(by_target.values())), max_loss)
        for source, by_target in sorted(tables.items())
    ]
    return combine(drafts, shared=False)


def _read_language(
    root: Location, source: str, tables: dict[str, Location], validated: Location, max_loss: float
) -> Draft:
    """Join one language's translations to its clips."""
    spoken, repeated = read_clips(validated, root, source)
    uses, left_out, paths = [], [repeated], spoken["path"].combine_chunks()
    for target, path in sorted(tables.items()):
        rows = _read_translations(path, root, target)
        rows = with_columns(rows, utterance=pc.index_in(rows["clip"], paths).cast(pa.int64()))
        if lost := rows["utterance"].null_count:
            # No release is that small, so a few clips that are all in the table were picked on purpose.
            excerpt = 0 < len(spoken) == pc.count_distinct(rows["utterance"]).as_py() < _EXCERPT * len(rows)
            if lost == len(rows) or (is_too_much(lost, len(rows), max_loss) and not excerpt):
                raise InputError(
                    f"{lost:,} of the {len(rows):,} clips of {path} are not in {validated}: is that another Common"
                    " Voice release? CoVoST 2 was made from release 4. "
                    + "To go on without them, raise --max-loss"
                    * (lost < len(rows))
                )
            left_out.append(listed(rows.filter(pc.is_null(rows["utterance"])), f"clip is not in {VALIDATED}"))
            rows = rows.drop_null()
        uses.append(with_columns(rows, labeller="").select(USE))
    return Draft(spoken.select(UTTERANCE), pa.concat_tables(uses), pa.concat_tables(left_out))


def _find_validated(root: Location, files: Sequence[Location], source: str, table: Location) -> Location:
    found = [file for file in files if file.name.lower() == VALIDATED]
    named = [file for file in found if file.parent != root and standard(file.parent.name) == standard(source)]
    for file in [*named, *(file for file in found if file.parent == table.parent)]:
        return file
    raise InputError(f"{table} needs Common Voice's {VALIDATED} and clips, beside it or in {root / source}")


def _read_translations(path: Location, root: Location, target: str) -> pa.Table:
    rows = read_table(path, ("path", "translation", "split"), escapes=True)
    splits = pc.utf8_lower(rows["split"])
    unknown = pc.invert(pc.is_in(splits, pa.array(RAW_SPLITS)))
    refuse(path, rows["line"], unknown, f"unknown split {{}}; expected {', '.join(RAW_SPLITS)}", splits)
    names = clip_names(rows["path"])
    return with_columns(
        rows, clip=names, text=rows["translation"], split=splits, language=target, table=path.under(root)
    )
