"""CoVoST 2's released layout: `<lang>/clips/`, `<lang>/validated.tsv` and `covost_v2.<source>_<target>.tsv`."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.corpus.tables import read_table
from tolmach.errors import InputError
from tolmach.manifest import LEFT_OUT, SPEAKER_TRAITS, SPLITS, Manifest
from tolmach.tasks import PAIR, canonical

SYNTHETIC_MARK = "SYNTHETIC"

_TABLE_NAME = re.compile(rf"covost_v2\.{PAIR}\.tsv", re.IGNORECASE)
_USED = ("train", "train_covost", "dev", "test")
_EXTENDED = ("dev_covost", "test_covost", "dev_dup", "test_dup")  # more recordings of evaluation sentences


def read_covost(root: Path, paths: list[Path], extended: bool) -> Manifest:
    """Read the `covost_v2` tables at `paths`, with the Common Voice tables that they refer to."""
    tables: dict[str, dict[str, Path]] = {}
    for path in paths:
        if not (match := _TABLE_NAME.fullmatch(path.name)):
            raise InputError(f"{path}: cannot tell the languages from this name; expected one like covost_v2.fr_en.tsv")
        source, target = canonical(match["source"]), canonical(match["target"])
        if (other := tables.setdefault(source, {}).setdefault(target, path)) != path:
            raise InputError(f"{other} and {path} are both tables for {source}-{target}: keep one")

    utterances: list[pa.Table] = []
    translations: list[pa.Table] = []
    left_out = [LEFT_OUT.empty_table()]
    for source, by_target in sorted(tables.items()):
        spoken, translated = _read_language(root, source, by_target, extended, left_out)
        renumbered = pc.add(translated["utterance"], sum(map(len, utterances)))
        translations.append(translated.drop_columns("utterance").append_column("utterance", renumbered))
        utterances.append(spoken)
    synthetic = any((folder / SYNTHETIC_MARK).exists() for folder in (root, root.resolve().parent))
    spoken, translated, unused = map(pa.concat_tables, (utterances, translations, left_out))
    return Manifest(root.resolve(), spoken, translated, unused, synthetic)


def _read_language(
    root: Path, source: str, by_target: dict[str, Path], extended: bool, left_out: list[pa.Table]
) -> tuple[pa.Table, pa.Table]:
    """Join one language's translations to its clips, adding to `left_out` each row that is not used."""

    def leave(rows: pa.Table, faulty: pa.ChunkedArray | pa.Array, reason: str) -> pa.Table:
        gone = rows.filter(faulty)
        columns = [pa.repeat(reason, len(gone)), *(gone[name] for name in ("table", "line", "path", "split"))]
        left_out.append(pa.table(columns, schema=LEFT_OUT))
        return rows.filter(pc.invert(faulty))

    validated_path = _find_validated(root, source, next(iter(by_target.values())))
    validated = _read_validated(validated_path, root)
    parts = []
    for target, path in sorted(by_target.items()):
        rows = _read_translations(path, root, target)
        rows = rows.append_column("row", pc.index_in(rows["path"], validated["path"].combine_chunks()))
        if len(rows) and rows["row"].null_count == len(rows):
            raise InputError(f"no clip of {path} is in {validated_path}: is that another Common Voice release?")
        parts.append(leave(rows, pc.is_null(rows["row"]), "clip is not in validated.tsv"))
    rows = pa.concat_tables(parts)

    def ranks(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The place in SPLITS of each row's split, and of each clip's highest (-1 if no row has it)."""
        own = pc.index_in(_plain(rows["split"]), pa.array(SPLITS)).to_numpy()
        highest = np.full(len(validated), -1)
        np.maximum.at(highest, rows["row"].to_numpy(), own)
        return own, highest

    # A clip that any direction evaluates on is kept from training in all of them.
    own, precedence = ranks(rows)
    rows = leave(
        rows, pa.array((own == 0) & (precedence[rows["row"].to_numpy()] > 0)), "clip is also in a dev or test set"
    )
    if not extended:
        rows = leave(rows, pc.is_in(rows["split"], pa.array(_EXTENDED)), "extended dev or test split")
    _, precedence = ranks(rows)
    is_extended = pc.is_in(rows["split"], pa.array(_EXTENDED))
    _, original = ranks(rows.filter(pc.invert(is_extended)))

    used = np.flatnonzero(precedence >= 0)
    spoken = validated.take(used)
    folder = (validated_path.parent / "clips").relative_to(root).as_posix()
    spoken = _with(
        spoken,
        clip=pc.binary_join_element_wise(folder, spoken["path"], "/"),
        language=pa.repeat(source, len(spoken)),
        split=pa.array(SPLITS).take(precedence[used]),
        extended=pa.array(original[used] < 0),
    )
    rows = _with(
        rows,
        extended=is_extended,
        split=_plain(rows["split"]),
        utterance=pa.array(np.searchsorted(used, rows["row"].to_numpy())),
    )
    return spoken.drop_columns("path"), rows.drop_columns(["path", "row"])


def _find_validated(root: Path, source: str, table: Path) -> Path:
    folders = [folder for folder in root.iterdir() if canonical(folder.name) == source]
    for folder in [*folders, table.parent]:
        if (folder / "validated.tsv").is_file():
            if not (folder / "clips").is_dir():
                raise InputError(f"{folder} has no clips folder")
            return folder / "validated.tsv"
    raise InputError(f"{table} needs Common Voice's validated.tsv and clips, beside it or in {root / source}")


def _read_validated(path: Path, root: Path) -> pa.Table:
    rows = read_table(path, ("path", "sentence"), ("client_id", *SPEAKER_TRAITS, "accents"))
    names = _clip_names(rows["path"])
    if (row := pc.index(pc.match_substring_regex(names, r"^/|(^|/)\.\.(/|$)"), True).as_py()) >= 0:
        raise InputError(f"{path}, line {rows['line'][row]}: the path {names[row]} leads outside the clips folder")
    rows = _with(
        rows,
        path=names,
        text=rows["sentence"],
        speaker=rows["client_id"],
        accent=pc.binary_join_element_wise(rows["accent"], rows["accents"], ""),
        table=pa.repeat(path.relative_to(root).as_posix(), len(rows)),
    )
    return rows.select(["path", "text", "speaker", *SPEAKER_TRAITS, "table", "line"])


def _read_translations(path: Path, root: Path, target: str) -> pa.Table:
    rows = read_table(path, ("path", "translation", "split"))
    splits = pc.utf8_lower(rows["split"])
    if (row := pc.index(pc.is_in(splits, pa.array([*_USED, *_EXTENDED])), False).as_py()) >= 0:
        known = ", ".join([*_USED, *_EXTENDED])
        raise InputError(f"{path}, line {rows['line'][row]}: unknown split {splits[row].as_py()!r}; expected {known}")
    return _with(
        rows.drop_columns("translation"),
        path=_clip_names(rows["path"]),
        text=pc.replace_substring_regex(rows["translation"], r"\\(.)", r"\1"),
        split=splits,
        language=pa.repeat(target, len(rows)),
        table=pa.repeat(path.relative_to(root).as_posix(), len(rows)),
    )


def _plain(splits: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(pc.replace_substring(splits, "_covost", ""), "_dup", "")


def _clip_names(paths: pa.ChunkedArray) -> pa.ChunkedArray:
    """Early Common Voice tables leave out `.mp3`."""
    return pc.if_else(pc.match_substring(paths, "."), paths, pc.binary_join_element_wise(paths, "mp3", "."))


def _with(table: pa.Table, /, **columns: pa.ChunkedArray | pa.Array) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)
