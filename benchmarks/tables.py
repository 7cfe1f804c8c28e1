#!/usr/bin/env python3
"""Time reading and joining tables of CoVoST 2's full size, choosing A2A's rows, and planning its first batch.

The tables are generated, with the real numbers of rows and text of the real length. Clips' lengths and hashes stand in
for the index that extracting the features would have left.
"""

import argparse
import multiprocessing
import re
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tolmach.core.sampler import Plan
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.selection import select_speech

FROM_ENGLISH = re.findall(r"\S+", "de tr fa sv-SE mn zh-CN cy ca sl et id ar ta lv ja")
TRAIN_CLIPS = {"en": 289_430, "fr": 207_374, "de": 127_834, "ca": 95_854, "es": 79_015, "fa": 53_949, "it": 31_698}
TRAIN_CLIPS |= dict.fromkeys(re.findall(r"\S+", "ru zh-CN pt et mn nl tr ar sv-SE lv sl ta ja id cy"), 3791)
LETTERS = {"ru": 0x430, "mn": 0x430, "ar": 0x627, "fa": 0x627, "ta": 0xB95, "zh-CN": 0x4E00, "ja": 0x3042}


def sentences(language: str, count: int, rng: np.random.Generator) -> list[str]:
    """Of about 60 characters, or 24 in Chinese and Japanese, with as many bytes to the character as real ones."""
    first, dense = LETTERS.get(language, ord("a")), language in ("zh-CN", "ja")
    words = ["".join(map(chr, first + rng.integers(20, size=2 if dense else rng.integers(2, 9)))) for _ in range(5000)]
    halves = [" ".join(words[n] for n in rng.integers(len(words), size=rng.integers(3, 8))) for _ in range(5000)]
    return [f"{halves[a]}, {halves[b]}." for a, b in rng.integers(len(halves), size=(count, 2))]


def generate(root: Path, scale: float) -> None:
    rng = np.random.default_rng(0)
    for source, train in TRAIN_CLIPS.items():
        splits = ["train"] * int(train * scale) + ["dev", "test"] * int(min(train, 15_531) * scale)
        paths = [f"common_voice_{source}_{18_000_000 + number}.mp3" for number in range(len(splits))]
        (root / source).mkdir()
        with (root / source / "validated.tsv").open("w", encoding="utf-8") as file:
            file.write("client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\n")
            for number, (path, text) in enumerate(zip(paths, sentences(source, len(paths), rng), strict=True)):
                file.write(f"{source}{number // 20:0126x}\t{path}\t{text}\t2\t0\ttwenties\tmale\t\n")
        for target in FROM_ENGLISH if source == "en" else ["en"]:
            with (root / source / f"covost_v2.{source}_{target}.tsv").open("w", encoding="utf-8") as file:
                rows = zip(paths, sentences(target, len(paths), rng), splits, strict=True)
                file.writelines(["path\ttranslation\tsplit\n", *("\t".join(row) + "\n" for row in rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the full size")
    with tempfile.TemporaryDirectory() as scratch:
        writer = multiprocessing.Process(target=generate, args=(Path(scratch), parser.parse_args().scale))
        writer.start()  # apart, so that its memory is not counted
        writer.join()
        began = time.perf_counter()

        def done(what: str) -> None:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"{time.perf_counter() - began:5.1f} s {peak:5.2f} GB  {what}")

        manifest = read_corpus(Path(scratch))
        done(f"read and joined {len(manifest.translations):,} translations of {len(manifest.utterances):,} clips")
    numbers = np.arange(len(manifest.utterances))
    digests = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), 16, "0")
    clips = pa.table({"frames": 200 + numbers % 700, "digest": digests, "problem": pa.nulls(len(numbers), pa.string())})
    rows = select_speech(manifest, clips, manifest.tasks("st"), "train", transcripts=False).rows
    done(f"chose and normalised {len(rows):,} training rows")
    sizes = {"batch_frames": 320_000, "bucket_frames": 40_000}
    first = Plan(rows["task"].to_numpy(), rows["length"].to_numpy(), temperature=2, seed=1, **sizes).buckets(0)
    done(f"planned the first batch, of {sum(map(len, first))} rows")


if __name__ == "__main__":
    main()
