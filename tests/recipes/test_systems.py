"""Each system against its row in the paper, on the plan alone: nothing is trained."""

from dataclasses import replace
from pathlib import Path

import pytest

from samples import extract, write_corpus
from tolmach import InputError
from tolmach.config import Cascade, PaperConfig
from tolmach.corpus.layouts import read_corpus
from tolmach.presets import PRESETS
from tolmach.recipes.build import plan
from tolmach.recipes.entries import entry, paper_entries
from tolmach.recipes.systems import STAGES, SYSTEMS, stages_in
from tolmach.stages.prepare import Corpus

PAPER = PaperConfig(**vars(PRESETS["s"]))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    directions = {"en": ["de", "zh-CN"], "de": ["en"], "fr": ["en"]}
    return Corpus(*extract(write_corpus(folder / "corpus", 8, 2, directions), folder / "cache"))


@pytest.fixture(scope="module")
def paper(corpus, tmp_path_factory):
    return plan(corpus, tmp_path_factory.mktemp("cache"), paper_entries(corpus.manifest, PAPER)[0])


def learnt(stage):
    return " ".join(map(str, stage.data.tasks)) if stage else None


def stages_of(corpus, name, **settings):
    return plan(corpus, Path(corpus.manifest.name), [entry(name, corpus.manifest, replace(PAPER, **settings))])[1]


EVERY_ASR = "asr:de asr:en asr:fr"


@pytest.mark.parametrize(
    ("system", "tasks", "encoder", "width", "layers", "vocabulary", "keep"),
    [
        ("ASR", "asr:de", "asr:en", 256, (12, 6), "char", "average"),
        ("ASR-M", EVERY_ASR, None, 512, (12, 6), "char", "average"),
        ("ASR-L", EVERY_ASR, None, 1024, (12, 6), "char", "average"),
        ("MT", "mt:de-en", None, 512, (3, 3), 5000, "best"),
        ("MT+Rev", "mt:de-en", None, 512, (3, 3), 5000, "best"),
        ("A2E-MT", "mt:de-en mt:fr-en", None, 512, (6, 6), 40_000, "best"),
        ("E2A-MT", "mt:en-de mt:en-zh-CN", None, 512, (6, 6), 40_000, "best"),
        ("A2A-MT", "mt:de-en mt:en-de mt:en-zh-CN mt:fr-en", None, 512, (6, 6), 40_000, "best"),
        ("E-ST", "st:de-en", None, 256, (12, 6), "char", "average"),
        ("ST", "st:de-en", "asr:en", 256, (12, 6), "char", "average"),
        ("A2E-M", "st:de-en st:fr-en", EVERY_ASR, 512, (12, 6), "char", "average"),
        ("E2A-L", "st:en-de st:en-zh-CN", EVERY_ASR, 1024, (12, 6), "char", "average"),
        ("A2A-L", "st:de-en st:en-de st:en-zh-CN st:fr-en", EVERY_ASR, 1024, (12, 6), "char", "average"),
    ],
)
def test_each_system_follows_its_row_in_the_paper(paper, system, tasks, encoder, width, layers, vocabulary, keep):
    stage = paper[0][system][0].model
    shape, vocab = stage.method.model, stage.method.vocab
    assert (learnt(stage), learnt(stage.encoder), stage.method.training.keep) == (tasks, encoder, keep)
    assert (shape.width, (shape.encoder_layers, shape.decoder_layers)) == (width, layers)
    assert (vocab.size if vocab.kind == "bpe" else vocab.kind) == vocabulary
    assert stage.method.training.freeze_encoder == (1000 if encoder and tasks.startswith("st") else 0)
    assert not stage.encoder or stage.encoder.method.model == shape


def test_cascades_train_nothing_and_shared_stages_come_once_and_first(paper):
    parts, stages = paper
    # 3 + 2 ASR, 4 MT, 2 MT+Rev, 3 multilingual MT, 4 E-ST, 4 ST and 6 multilingual ST.
    assert (len(parts), len(stages)) == (24, 28)
    folders = [stage.folder for stage in stages]
    assert all(stage.encoder.folder in folders[:place] for place, stage in enumerate(stages) if stage.encoder)
    assert [(str(*part.tasks), part.recogniser.name, part.model.name) for part in parts["C-ST+Rev"]] == [
        ("st:de-en", "asr.de", "mt-rev.de-en"),
        ("st:en-de", "asr.en", "mt-rev.en-de"),
    ]


def test_a_single_job_finds_the_stages_of_the_whole_paper(corpus, paper):
    chosen = entry("a2e", corpus.manifest, PRESETS["m"])
    assert {s.folder.name for s in plan(corpus, Path(corpus.manifest.name), [chosen])[1]} < {
        s.folder.name for s in paper[1]
    }


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("a2a", {"languages": ("FR", "en")}, ["asr:en asr:fr", "st:fr-en"]),
        ("a2a", {"directions": ("fr-en,en-zh",)}, ["asr:en asr:fr", "st:en-zh-CN st:fr-en"]),
        ("a2e", {"with_asr": True}, [EVERY_ASR, "asr:de asr:fr st:de-en st:fr-en"]),
        ("st", {"directions": ("fr-en",)}, ["asr:en", "st:fr-en"]),
        ("asr", {"languages": ("fr",)}, ["asr:en", "asr:fr"]),
        ("cascade", {"cascade": Cascade("asr-multi", "e2a-mt")}, [EVERY_ASR, "mt:en-de mt:en-zh-CN"]),
    ],
)
def test_languages_directions_and_tasks_can_be_chosen(corpus, name, settings, expected):
    assert [learnt(stage) for stage in stages_of(corpus, name, **settings)] == expected


def test_the_hash_follows_what_changes_the_weights_and_nothing_else(corpus):
    def folders(**settings):
        return [stage.folder for stage in stages_of(corpus, "a2a", **settings)]

    assert folders(workers=4, pass_frames=9, split="dev", features="audio", out="x", mt=PRESETS["tiny"].mt) == folders()
    assert not set(folders(seed=2)) & set(folders())
    asr, st = folders(st=replace(PAPER.st, warmup=1))
    assert (asr == folders()[0], st == folders()[1]) == (True, False)


def test_the_paper_skips_what_a_corpus_cannot_give_unless_it_is_asked_for(corpus):
    french = read_corpus(Path(corpus.manifest.name) / "fr")
    entries, skipped = paper_entries(french, PAPER)
    assert {"ASR", "E-ST", "C-ST"} <= {each.name for each in entries}
    assert len(entries) + len(skipped) == 24
    with pytest.raises(InputError, match="no English speech"):
        paper_entries(french, replace(PAPER, systems=("st",)))


@pytest.mark.parametrize(("name", "asr_first"), [*((name, True) for name in SYSTEMS), ("a2a", False), ("st", False)])
def test_the_stages_whose_flags_count_are_those_that_are_trained(corpus, name, asr_first):
    marked = {stage: replace(getattr(PAPER, stage), steps=steps) for steps, stage in enumerate(STAGES, 1)}
    trained = {
        STAGES[each.method.training.steps - 1] for each in stages_of(corpus, name, asr_first=asr_first, **marked)
    }
    assert stages_in(name, replace(PAPER, asr_first=asr_first)) == trained
