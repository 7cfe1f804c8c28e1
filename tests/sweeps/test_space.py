from dataclasses import replace

import pytest

from tolmach import InputError
from tolmach.config import SweepConfig
from tolmach.dashboards.outcomes import Outcome, ranked
from tolmach.presets import PRESETS
from tolmach.sweeps.space import trials_of


def trials(sweep="custom", preset="tiny", **flags):
    return trials_of(sweep, replace(SweepConfig(**vars(PRESETS[preset])), **flags))


def test_a_grid_has_every_setting_with_every_seed_and_scores_on_dev():
    found = trials("temperature", vary=("Temperature=1, 3", "st.inner-dropout=TRUE,false"), seeds=(7, 8))
    rows = [(t.config.seed, t.config.temperature, t.config.st.inner_dropout) for t in found]
    assert rows == [(seed, t, flag) for seed in (7, 8) for t in (1, 3) for flag in (True, False)]
    assert {trial.config.split for trial in found} == {"dev"}
    assert found[0].name == "temperature=1 st.inner_dropout=True seed=7"


def test_the_papers_presets_sweep_pieces_over_an_asr_stage_of_characters():
    found = [
        (t.config.vocab.kind, t.config.vocab.size, t.config.pretraining.vocab_kind) for t in trials("vocab_size", "m")
    ]
    assert found == [("bpe", size, "char") for size in (8000, 16_000, 32_000)]


def test_a_random_search_is_distinct_in_range_and_can_be_extended():
    vary = ("st.learning_rate=1e-5..1e-1", "st.warmup=10..20", "model.activation=relu,silu")
    few, many = ([trial.values for trial in trials(vary=vary, trials=count)] for count in (5, 400))
    assert few == many[:5]
    assert len({tuple(values.values()) for values in many}) == 400
    assert {values["st.warmup"] for values in many} == set(range(10, 21))
    assert sum(values["st.learning_rate"] < 1e-3 for values in many) == pytest.approx(200, abs=30)
    assert (len(trials("joint")), len(trials("joint", trials=0)), len(trials("d_model", trials=99))) == (8, 27, 3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "name what to sweep"),
        ({"vary": ("model.widht=1,2",)}, "did you mean model.width"),
        ({"vary": ("split=dev,test",)}, "cannot be swept"),
        ({"vary": ("model.width=1.5",)}, "cannot be '1.5'"),
        ({"vary": ("temperature=nan",)}, "cannot be 'nan'"),
        ({"vary": ("st.optimiser=sgd",)}, "takes adam or muon"),
        ({"vary": ("temperature=1..5",)}, "needs --trials"),
        ({"vary": ("temperature=1", "temperature=2")}, "each setting once"),
        ({"vary": ("temperature=1,2",), "early_stop": True}, "an ablation trains every trial"),
        ({"vary": ("st.steps=1,2",), "steps": 5}, "would replace every value"),
        ({"vary": ("temperature=1..5",), "trials": 10**9}, "over 1,000 trials"),
        ({"vary": ("model.width=32,64",), "system": "mt"}, "is a speech model's"),
        ({"seeds": (1, -1)}, "--seeds is -1"),
    ],
)
def test_a_sweep_that_cannot_mean_what_it_says_is_refused(flags, message):
    with pytest.raises(InputError, match=message):
        trials(**flags)


def test_settings_are_ranked_by_their_mean_over_seeds_and_a_lost_seed_is_no_advantage():
    scores = {"lucky": [50, 10], "steady": [31, 31], "crashed": [60, None], "stopped": [None, None]}
    outcomes = [Outcome("", name, {}, 1, "", "", score, "", "") for name in scores for score in scores[name]]
    assert [some[0].setting for some in ranked(outcomes)] == ["steady", "lucky", "crashed"]


def test_trials_with_long_names_have_folders_of_their_own():
    names = ["learning_rate", "dropout", "label_smoothing", "weight_decay", "clip_norm", "beta2"]
    found = trials(
        vary=tuple(f"{stage}.{name}=0.1..0.2" for stage in ("asr", "st") for name in names), trials=1, seeds=(1, 2)
    )
    assert len(found[0].name) > 200 > len(found[0].folder)
    assert found[0].folder != found[1].folder
