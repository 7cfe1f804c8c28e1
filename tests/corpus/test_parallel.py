import pytest

from tolmach import InputError
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.selection import select_text
from tolmach.tasks import Task

DE_EN, EN_DE = Task("mt", "de", "en"), Task("mt", "en", "de")


def write(path, *rows):
    path.write_text("sentence\ttranslation\tsplit\n" + "".join("\t".join(row) + "\n" for row in rows), "utf-8")


@pytest.fixture
def planted(tmp_path):
    write(
        tmp_path / "de_en.tsv",
        ("Guten Tag.", "Good day.", "train"),
        ("Die Straße ist naß!", "The street’s wet!", "test"),
        ("Wer da?", "Who is there?", "dev"),
    )
    write(
        tmp_path / "en_de.tsv",
        ("THE STREET'S WET", "Es regnet.", "train"),
        ("It rains.", "„die STRASSE, ist nass“", "train"),
        ("who is there", "Hallo?", "train"),
        ("The street is dry.", "Die Straße ist trocken.", "train"),
        ("Held out.", "Zurückgehalten.", "test"),
    )
    return read_corpus(tmp_path)


def pairs(selection):
    return list(zip(selection.rows["source"].to_pylist(), selection.rows["text"].to_pylist(), strict=True))


def test_rev_turns_the_reverse_direction_round_and_removes_planted_test_sentences(planted):
    chosen = select_text(planted, [DE_EN], "train", add_reverse=True)
    assert pairs(chosen) == [("Guten Tag.", "Good day."), ("Die Straße ist trocken.", "The street is dry.")]
    assert [(row["table"], row["line"]) for row in chosen.left_out.to_pylist()] == [("en_de.tsv", n) for n in (2, 3, 4)]


def test_a2a_removes_the_same_overlap_and_a_bilingual_model_none(planted):
    both = [("Guten Tag.", "Good day."), ("The street is dry.", "Die Straße ist trocken.")]
    assert pairs(select_text(planted, [DE_EN, EN_DE], "train")) == both
    assert len(select_text(planted, [EN_DE], "train").rows) == 4


def test_real_tables_without_splits_share_no_sentence_between_training_and_evaluation(shared):
    manifest = read_corpus(shared / "data/tatoeba")
    tasks = manifest.tasks("mt")
    assert (len(tasks), manifest.tasks("st"), manifest.tasks("asr")) == (21, [], [])
    lines = sum(len(path.read_bytes().splitlines()) - 1 for path in shared.glob("data/tatoeba/*.tsv"))
    assert len(manifest.translations) + len(manifest.left_out) == lines
    train, test = (manifest.rows(tasks, split) for split in ("train", "test"))
    assert len(test) == pytest.approx(lines / 20, rel=0.1)
    assert not set(train["text"].to_pylist()) & set(test["text"].to_pylist())
    sources = [set(zip(r["task"].to_pylist(), manifest.sources(r).to_pylist(), strict=True)) for r in (train, test)]
    assert not sources[0] & sources[1]


def test_a_row_without_a_split_among_rows_with_one_is_refused(tmp_path):
    write(tmp_path / "de_en.tsv", ("Ja", "Yes", "train"), ("Nein", "No", ""))
    with pytest.raises(InputError, match="line 3: split is not one of"):
        read_corpus(tmp_path)


def test_no_table_trains_on_a_sentence_that_another_evaluates_on(tmp_path):
    for source in ("en", "de"):
        write(tmp_path / f"{source}_fr.tsv", *((f"{source} {number}", f"phrase {number}", "") for number in range(400)))
    manifest = read_corpus(tmp_path)
    train, test = (set(manifest.rows(manifest.tasks("mt"), split)["text"].to_pylist()) for split in ("train", "test"))
    assert len(train) > 300 > len(test) > 20
    assert not train & test


def test_a_quoted_sentence_keeps_its_quotes(tmp_path):
    write(tmp_path / "de_en.tsv", ('"Komm her."', '"Come here."', "test"))
    assert read_corpus(tmp_path).translations["text"].to_pylist() == ['"Come here."']


@pytest.mark.parametrize(("other", "message"), [("DE_en.csv", "second table for de-en"), ("fr-en.tsv", "cannot tell")])
def test_no_table_is_doubled_or_passed_over(tmp_path, other, message):
    for name in ("de_en.tsv", other):
        write(tmp_path / name, ("Ja", "Yes", "train"))
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path)
