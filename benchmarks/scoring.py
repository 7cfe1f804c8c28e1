#!/usr/bin/env python3
"""Time BLEU and chrF with intervals on 36 directions of CoVoST 2's size, against `sacrebleu --confidence`.

Each side gets one command for each direction, as many at once as there are cores. The references are pairs of real
sentences joined, which gives CoVoST's length and keeps them distinct; the hypotheses are those with a third changed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tolmach.tasks import is_unspaced

FROM_ENGLISH = ["de", "tr", "fa", "sv-SE", "mn", "zh-CN", "cy", "ca", "sl", "et", "id", "ar", "ta", "lv", "ja"]
FROM_ENGLISH_ROWS, INTO_ENGLISH_ROWS = 15_531, 4_621  # 330,006 in all


def write_direction(stem: Path, sentences: list[str], language: str, rows: int, rng: random.Random) -> None:
    joiner = "" if is_unspaced(language) else " "
    units = [list(sentence) if is_unspaced(language) else sentence.split() for sentence in sentences]
    references = [rng.choice(units) + rng.choice(units) for _ in range(rows)]
    hypotheses = [[u if rng.random() > 1 / 3 else rng.choice(rng.choice(units)) for u in line] for line in references]
    for suffix, lines in {"ref": references, "hyp": hypotheses}.items():
        Path(f"{stem}.{suffix}").write_text("".join(joiner.join(line) + "\n" for line in lines), "utf-8")


def timed(commands: list[list[str]], key: str) -> tuple[float, list[float]]:
    """The seconds that the commands take, and the scores that they print."""
    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda command: subprocess.run(command, capture_output=True, check=True), commands))
    return time.perf_counter() - start, [row[key] for result in results for row in json.loads(result.stdout)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a folder of <lang>_en.tsv: a header, then sentence and English")
    folder, rng, programs = parser.parse_args().sentences, random.Random(0), Path(sys.executable).parent
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for table in sorted(folder.glob("*_en.tsv")):
            language = table.name.removesuffix("_en.tsv")
            pairs = [line.split("\t") for line in table.read_text("utf-8").splitlines()[1:]]
            directions = [(language, "en", 1, INTO_ENGLISH_ROWS), ("en", language, 0, FROM_ENGLISH_ROWS)]
            for source, target, column, rows in directions[: 1 + (language in FROM_ENGLISH)]:
                stem = Path(scratch, f"{source}-{target}")
                write_direction(stem, [pair[column] for pair in pairs], target, rows, rng)
                ref, hyp, tokeniser = f"{stem}.ref", f"{stem}.hyp", "char" if is_unspaced(target) else "13a"
                ours.append(
                    [f"{programs}/tolmach", "score", f"--task=st:{stem.name}", "--ref", ref, "--hyp", hyp, "--json"]
                )
                options = ["-tok", tokeniser, "-m", "bleu", "chrf", "-w", "6", "--confidence"]
                theirs.append([f"{programs}/sacrebleu", ref, "-i", hyp, *options])
        (our_time, our_scores), (their_time, their_scores) = timed(ours, "value"), timed(theirs, "score")
    gap = max(abs(a - b) for a, b in zip(our_scores, their_scores, strict=True))
    print(f"{len(ours)} directions on {os.cpu_count()} cores; the scores differ by at most {gap:.1e}")
    print(f"tolmach {our_time:.1f} s, sacrebleu {their_time:.1f} s: {their_time / our_time:.1f}x")


if __name__ == "__main__":
    main()
