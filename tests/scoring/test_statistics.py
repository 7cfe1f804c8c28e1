"""Seeded simulations, in which the truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from tolmach.scoring import statistics
from tolmach.scoring.metrics import Counts, bleu
from tolmach.scoring.scores import Score, group_scores, means, scores
from tolmach.scoring.statistics import holm, interval, paired_p_value, resample
from tolmach.tasks import Task

TASK = Task("asr", "en", "en")


def rate(errors, words):
    return Counts("WER", "", np.column_stack([errors, words]), lambda sums: 100 * sums[0] / sums[1])


@pytest.fixture(scope="module")
def population():
    """BLEU counts of two equally good systems on the same 6,000 sentences, some of which are harder for both."""
    rng = np.random.default_rng(0)
    references = [rng.integers(50, size=rng.integers(4, 20)) for _ in range(6000)]
    hardness = rng.uniform(0, 0.6, len(references))
    systems = [
        [np.where(rng.random(len(r)) < h, 99, r) for r, h in zip(references, hardness, strict=True)] for _ in "ab"
    ]
    text = [[" ".join(map(str, words)) for words in side] for side in (references, *systems)]
    return [bleu(side, text[0], "en") for side in text[1:]]


@pytest.mark.slow
def test_intervals_cover_the_true_bleu_95_times_in_100(population):
    whole, rng = population[0], np.random.default_rng(1)
    samples = (replace(whole, table=rng.choice(whole.table, 300)) for _ in range(1000))
    covered = [low <= whole.value <= high for low, high in (interval(resample([sample])[0]) for sample in samples)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)


@pytest.mark.slow
def test_equal_systems_are_called_different_5_times_in_100(population, monkeypatch):
    monkeypatch.setattr(statistics, "SHUFFLES", 499)
    rng = np.random.default_rng(2)
    samples = (rng.choice(6000, 200, replace=False) for _ in range(1000))
    p_values = [paired_p_value(*(replace(each, table=each.table[rows]) for each in population)) for rows in samples]
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.02)


def test_the_paired_test_equals_the_sign_test_where_every_gap_is_one_error():
    # 9 sentences of 10 favour one side: 2 * (1 + 10) / 2**10.
    first, second = rate([1] * 9 + [0] + [3] * 50, [5] * 60), rate([0] * 9 + [1] + [3] * 50, [5] * 60)
    assert paired_p_value(first, second) == pytest.approx(22 / 1024, abs=0.004)
    assert paired_p_value(first, first) == 1


def test_holms_correction_worked_by_hand():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


def test_a_groups_interval_resamples_speakers_and_not_sentences():
    # 20 speakers who each have their own steady error rate: 2,000 sentences say no more than 20 would.
    speakers, errors = np.repeat(np.arange(20), 100), np.repeat(np.arange(20) % 10, 100)
    traits = {"gender": ["male", "male_masculine"] * 1000, "age": [""] * 2000}
    (group,) = group_scores(TASK, rate(errors, [10] * 2000), list(map(str, speakers)), traits)
    assert (group.group, group.value, group.n, group.speakers, group.too_small) == ("male", 45, 2000, 20, False)
    assert (group.high - group.low) / 2 == pytest.approx(
        2.093 * 10 * np.tile(np.arange(10), 2).std(ddof=1) / 20**0.5, rel=0.1
    )


def test_a_group_of_few_speakers_is_marked_and_has_no_interval():
    groups = group_scores(TASK, rate([1] * 300, [10] * 300), list("abc") * 100, {"age": ["teens", "", ""] * 100})
    assert [(g.group, g.n, g.speakers, g.too_small, g.low) for g in groups] == [
        ("teens", 100, 1, True, None),
        ("unknown", 200, 2, True, None),
    ]


@pytest.mark.slow
def test_speaker_intervals_cover_the_truth_in_the_smallest_groups_that_get_one():
    rng, covered = np.random.default_rng(3), []
    while len(covered) < 500:
        speakers = np.repeat(np.arange(18), rng.geometric(1 / 15, 18))
        errors = rng.binomial(10, rng.beta(3, 7, 18)[speakers])
        (group,) = group_scores(
            TASK, rate(errors, [10] * len(errors)), list(map(str, speakers)), {"age": ["a"] * len(errors)}
        )
        covered += [] if group.too_small else [group.low <= 30 <= group.high]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_more_recordings_of_the_same_sentences_do_not_narrow_the_interval():
    errors, sentences = np.random.default_rng(4).integers(10, size=100), [f"{number:02}" for number in range(100)]
    (once,) = scores("system", TASK, [rate(errors, [10] * 100)])
    (often,) = scores("system", TASK, [rate(np.tile(errors, 4), [10] * 400)], sentences * 4)
    assert (often.low, often.high, often.n) == (once.low, once.high, 400)


def test_means_by_resource_group():
    values = {"fr-en": 30, "de-en": 20, "zh-CN-en": 6, "sv-SE-en": 1, "en-de": 13}
    found = means([Score("system", f"st:{pair}", "BLEU", value, 0, 100, 1, "") for pair, value in values.items()])
    assert [(mean.group, mean.value, mean.tasks) for mean in found] == [
        ("all", 14, 5),
        ("high resource", 25, 2),
        ("mid resource", 6, 1),
        ("low resource", 1, 1),
    ]
