"""Scores laid out as the paper's Tables 2 to 4, in Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from tolmach.scoring.published import Published, published
from tolmach.scoring.scores import Score
from tolmach.tasks import parse_task, primary


def _multilingual(group: str) -> list[str]:
    texts = [f"{group}-MT", "A2A-MT"]
    cascades = [f"ASR-{size}+{text}" for text in texts for size in "ML"]
    return ["ST", "ASR-M", "ASR-L", *texts, *cascades, *(f"{name}-{size}" for name in (group, "A2A") for size in "ML")]


_TABLES = {
    2: ("Monolingual ASR and bilingual systems", ["ASR", "MT", "MT+Rev", "C-ST", "C-ST+Rev", "E-ST", "ST"], None),
    3: ("Multilingual systems into English", _multilingual("A2E"), "target"),
    4: ("Multilingual systems from English", _multilingual("E2A"), "source"),
}


@dataclass(frozen=True)
class _Table:
    caption: str
    systems: list[str]
    directions: list[str]
    cells: dict[tuple[str, str], tuple[Score, Published | None]]  # by system and direction

    def grid(self, plus_minus: str) -> list[list[str]]:
        def cell(system: str, direction: str) -> str:
            if (system, direction) not in self.cells:
                return ""
            score, theirs = self.cells[system, direction]
            return f"{score.value:.1f} {plus_minus}{(score.high - score.low) / 2:.1f}" + (
                f" [{theirs.value}]" if theirs else ""
            )

        return [["system", *self.directions], *([s, *(cell(s, d) for d in self.directions)] for s in self.systems)]


def paper_tables(scores: Sequence[Score], origin: str) -> Iterator[tuple[str, str]]:
    """Each file's name and content. `origin` goes into the captions. A table without a score is left out."""
    scores = [score for score in scores if score.metric != "chrF"]
    for number in _TABLES:
        if (table := _table(number, scores, origin)).cells:
            yield f"table{number}.md", _markdown(table)
            yield f"table{number}.csv", _csv(table)
            yield f"table{number}.tex", _latex(table)


def _table(number: int, scores: Sequence[Score], origin: str) -> _Table:
    title, systems, english = _TABLES[number]
    ours = [(score, parse_task(score.task)) for score in scores if score.system in systems]
    pairs = {replace(task, kind="st") for _, task in ours if task.kind != "asr"}
    pairs = {task for task in pairs if not english or primary(getattr(task, english)) == "en"}
    cells: dict[tuple[str, str], tuple[Score, Published | None]] = {}
    for score, task in ours:
        if task.kind != "asr":
            columns = [pair.languages for pair in pairs if pair.languages == task.languages]
        elif score.system.startswith("ASR") and (
            not english or (primary(task.source) == "en") == (english == "source")
        ):
            columns = [pair.languages for pair in pairs if pair.source == task.source] or [task.source]
        else:
            columns = []
        cells |= {(score.system, column): (score, published(score, number)) for column in columns}
    caption = f"Table {number}. {title}: {origin}. BLEU; for ASR the WER or CER of "
    caption += "the source language; each with half the width of its 95% interval."
    if sources := sorted({theirs.source for _, theirs in cells.values() if theirs}):
        caption += f" Published scores are in brackets, from {'; '.join(sources)}."
    present = {system for system, _ in cells}
    return _Table(caption, [s for s in systems if s in present], sorted({column for _, column in cells}), cells)


def _markdown(table: _Table) -> str:
    header, *rows = table.grid("±")
    lines = [header, ["---", *["---:"] * len(table.directions)], *rows]
    return f"{table.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _latex(table: _Table) -> str:
    header, *rows = (" & ".join(line) + r" \\" for line in table.grid(r"$\pm$"))
    caption = re.sub(r"[%_&#$]", r"\\\g<0>", table.caption.partition(". ")[2]).replace("--", "-{}-")
    opening = [r"\begin{table*}", r"\centering", rf"\begin{{tabular}}{{l{'r' * len(table.directions)}}}", r"\hline"]
    closing = [r"\hline", r"\end{tabular}", rf"\caption{{{caption}}}", r"\end{table*}", ""]
    return "\n".join([*opening, header, r"\hline", *rows, *closing])


def _csv(table: _Table) -> str:
    """A row for each score, which leaves room for its interval, count and signature."""
    rows = [
        asdict(score) | dict(zip(("published", "published_source"), theirs or ("", ""), strict=True))
        for score, theirs in dict(table.cells.values()).items()
    ]
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
