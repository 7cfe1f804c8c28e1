"""Write a corpus again in the other layouts that people have."""

import csv
import json
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def records(manifest):
    """A row for each translation, with its clip's file and all that is known of it."""
    spoken = manifest.utterances.to_pylist()
    return [
        spoken[row["utterance"]] | {"target": row["language"], "translation": row["text"], "split": row["split"]}
        for row in manifest.translations.to_pylist()
    ]


def write_rows(path, rows):
    """As JSON Lines, CSV or TSV, by the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        elif path.suffix == ".csv":
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            file.writelines("\t".join(map(str, cells)) + "\n" for cells in [rows[0], *(r.values() for r in rows)])
    return path


def own_rows(manifest):
    names = {"audio": "file", "transcript": "text", "source_language": "language", "target_language": "target"}
    names |= {name: name for name in ("translation", "speaker", "split")}
    return [{name: row[theirs] for name, theirs in names.items()} for row in records(manifest)]


def write_parquet(root, manifest):
    """As fixie-ai/covost2 has it, with each clip's audio in every target's files."""
    tables = {}
    for row in records(manifest):
        name, split = Path(row["file"]).name, row["split"].replace("dev", "validation")
        cells = {"client_id": row["speaker"], "file": f"/home/someone/clips/{name}"}
        cells |= {"audio": {"bytes": Path(row["file"]).read_bytes(), "path": name}, "sentence": row["text"]}
        cells |= {"translation": row["translation"], "id": Path(name).stem}
        tables.setdefault(f"{row['language']}_{row['target']}/{split}-00000-of-00001.parquet", []).append(cells)
    for name, rows in tables.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows), root / name, row_group_size=7)
    return root


def write_fairseq(root, manifest, content=lambda file: Path(file).read_bytes(), kinds=("asr", "st")):
    """As fairseq's recipe has it: a zip file for each language, and a manifest for each split and task."""
    tables, places = {}, {}
    for row in records(manifest):
        (folder := root / row["language"]).mkdir(parents=True, exist_ok=True)
        if is_new := row["file"] not in places:
            with zipfile.ZipFile(folder / "fbank80.zip", "a") as archive:
                archive.writestr(name := Path(row["file"]).stem, data := content(row["file"]))
                start = archive.getinfo(name).header_offset + 30 + len(name)
            places[row["file"]] = f"/moved/away/fbank80.zip:{start}:{len(data)}"
        tasks = {"st": (f"st_{row['language']}_{row['target']}", row["translation"])}
        tasks |= {"asr": (f"asr_{row['language']}", row["text"])} if is_new else {}
        for task, text in (tasks[kind] for kind in kinds if kind in tasks):
            cells = {"id": Path(row["file"]).stem, "audio": places[row["file"]], "n_frames": 1, "tgt_text": text}
            tables.setdefault(folder / f"{row['split']}_{task}.tsv", []).append(cells | {"speaker": row["speaker"]})
    for path, rows in tables.items():
        write_rows(path, rows)
    return root
