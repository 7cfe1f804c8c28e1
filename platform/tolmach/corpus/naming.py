"""What the names of files, folders and splits say."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.cells import refuse
from tolmach.corpus.draft import RAW_SPLITS
from tolmach.storage import Location
from tolmach.tasks import PAIR, is_code, standard

_SPLITS = {name: name for name in RAW_SPLITS} | {"training": "train", "testing": "test", "tst-common": "test"}
_SPLITS |= dict.fromkeys(("validation", "valid", "val", "development"), "dev")
_SPLIT_IN_NAME = re.compile(rf"(?:^|[-_. ])({'|'.join(name for name in _SPLITS if '_' not in name)})(?=$|[-_. \d])")
_FOLDER = r"[a-z]{2}(-[A-Z]{2})?_[a-z]{2}(-[A-Z]{2})?|[a-z]{2}-[a-z]{2}"
_NOT_LANGUAGES = {"st", "mt", "asr", "dev", "val", "all", "new", "old", "raw", "set", "tsv", "csv", "wav", "out"}


def split_of(path: Location) -> str:
    """The split that a file's name gives, as `train_st_fr_en.tsv` does; or none."""
    found = {_SPLITS[name] for name in _SPLIT_IN_NAME.findall(path.stem.lower())}
    return found.pop() if len(found) == 1 else ""


def languages_of(path: Location, root: Location) -> tuple[str, str]:
    """From a name that ends like `fr_en` or `asr_fr`, or a folder named like `fr_en` or `en-de`. Or else empty."""
    if match := re.search(r"(?:^|_)asr_([a-z]{2,3}(?:-\w+)?)$", path.stem, re.IGNORECASE):
        return standard(match[1]), ""
    stem = re.sub(r"^(.*_)?st_", "", _SPLIT_IN_NAME.sub("", path.stem.lower()).strip("-_. "))
    folders = [path.parent.name, *[path.parent.parent.name] * (path.parent != root or path.suffix == ".parquet")]
    if path.suffix != ".parquet":  # folders have all sorts of names, and many look like codes of three letters
        folders = [re.sub("^(..)-(..)$", r"\1_\2", name) for name in folders if re.fullmatch(_FOLDER, name)]
    for name in [stem, *folders]:
        if (match := re.fullmatch(PAIR, name, re.IGNORECASE)) and not {*match.groups()} & _NOT_LANGUAGES:
            return standard(match["source"]), "" if re.search("(^|_)asr($|_)", path.stem) else standard(match["target"])
    return "", ""


def read_splits(path: Location, rows: pa.Table) -> pa.ChunkedArray:
    """The column `split`, by the names of RAW_SPLITS. It is all filled or all empty."""
    typed = pc.utf8_lower(rows["split"])
    if not pc.any(pc.not_equal(typed, "")).as_py():
        return typed
    places = pc.index_in(typed, pa.array(list(_SPLITS)))
    refuse(path, rows["line"], pc.is_null(places), "split is not one of train, dev, test, but {}", rows["split"])
    return pc.take(pa.chunked_array([list(_SPLITS.values())]), places)


def read_languages(path: Location, rows: pa.Table, name: str) -> pa.ChunkedArray:
    """A column of language codes in any spelling. Cells may be empty."""
    typed = rows[name].unique()
    codes = [standard(code) if is_code(code) else None if code else "" for code in typed.to_pylist()]
    found = pc.take(pa.chunked_array([codes], pa.string()), pc.index_in(rows[name], typed))
    refuse(path, rows["line"], pc.is_null(found), "{} is no language code such as fr or zh-CN", rows[name])
    return found
