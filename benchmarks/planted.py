#!/usr/bin/env python3
"""Plant faults in 5% of real sentence pairs, and count how many `tolmach corpus check` ranks among the worst 10%.

Flags that this does not know go to that command. Unless they name a language model, it is trained on the English of the
other tables, less every sentence that is checked.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FAULTS = ("swapped", "truncated", "shuffled", "copied", "wrong language")
CHECKS = ("fluency", "meaning", "length", "copied", "script", "language")
Pairs = list[list[str]]


def read_pairs(path: Path) -> Pairs:
    return [line.split("\t") for line in path.read_text("utf-8").split("\n")[1:] if line]


def plant(pairs: Pairs, foreign: list[str], rng: random.Random) -> tuple[Pairs, dict[int, str]]:
    """The changed pairs, and the fault in each changed line. Each fault changes its row."""
    changed, faults = [list(pair) for pair in pairs], {}
    rows = rng.sample([row for row, (_, text) in enumerate(pairs) if len(set(text.split())) > 1], len(pairs) // 20)
    for number, row in enumerate(rows):
        fault, (source, text) = FAULTS[number % len(FAULTS)], pairs[row]
        words = text.split()
        while changed[row][1] == text:
            changed[row][1] = {
                "swapped": rng.choice(pairs)[1],
                "truncated": " ".join(words[: len(words) // 2]),
                "shuffled": " ".join(rng.sample(words, len(words))),
                "copied": source if source != text else rng.choice(foreign),
                "wrong language": rng.choice(foreign),
            }[fault]
        faults[row + 2] = fault
    return changed, faults


def measure(
    folder: Path, languages: list[str], flags: list[str], scratch: Path, most: int | None = None
) -> dict[str, dict[str, float]]:
    """For each fault, the share that the whole ranking finds, and that each check would alone; and the share marked."""
    tables = {path.name.removesuffix("_en.tsv"): read_pairs(path) for path in sorted(folder.glob("*_en.tsv"))}
    rng, faults = random.Random(0), dict[tuple[str, int], str]()
    (scratch / "corpus").mkdir()
    for language in languages:
        foreign = [source for other, pairs in tables.items() if other != language for source, _ in pairs]
        pairs, planted = plant(tables[language][:most], foreign, rng)
        lines = ["sentence\ttranslation\tsplit", *(f"{source}\t{text}\ttrain" for source, text in pairs)]
        (scratch / "corpus" / f"{language}_en.tsv").write_text("\n".join(lines) + "\n", "utf-8")
        faults |= {(f"{language}_en.tsv", line): fault for line, fault in planted.items()}
    if "--lm" not in flags:
        checked = {text for language in languages for _, text in tables[language][:most]}
        english = {text for pairs in tables.values() for _, text in pairs} - checked
        (scratch / "english.txt").write_text("\n".join(sorted(english)), "utf-8")
        flags = [*flags, "--lm", f"en={scratch / 'english.txt'}"]
    command = [Path(sys.executable).with_name("tolmach"), "corpus", "check", scratch / "corpus", "--out", scratch]
    subprocess.run([*map(str, command), "--worst", "1", *flags], check=True, stdout=sys.stderr)
    with (scratch / "review.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = [
            row | {"fault": faults.get((row["table"], int(row["line"])), "")}
            for row in csv.DictReader(file, delimiter="\t")
        ]
    found = {"all checks": rows[: len(rows) // 10], "marked": [row for row in rows if row["exclude"] == "yes"]}
    for check in CHECKS:
        ranked = sorted((row for row in rows if float(row[check] or 0)), key=lambda row: -float(row[check]))
        found[check] = ranked[: len(rows) // 10]
    groups = {fault: {fault} for fault in FAULTS} | {"all faults": set(FAULTS), "untouched rows": {""}}
    return {
        group: {
            name: sum(r["fault"] in kinds for r in some) / sum(r["fault"] in kinds for r in rows)
            for name, some in found.items()
        }
        for group, kinds in groups.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a folder of <lang>_en.tsv: a header, then sentence and English")
    parser.add_argument("--languages", nargs="+", default=["fr", "es", "zh-CN", "ar", "et", "id"])
    known, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        recall = measure(known.sentences, known.languages, flags, Path(scratch))
    print("| % found |", " | ".join(recall["all faults"]), "|\n|---|" + "---:|" * len(recall["all faults"]))
    for fault, shares in recall.items():
        print(f"| {fault} |", " | ".join(f"{100 * share:.1f}" for share in shares.values()), "|")


if __name__ == "__main__":
    main()
