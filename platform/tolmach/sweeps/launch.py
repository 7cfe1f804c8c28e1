"""Check a sweep's flags and corpus, and only then load torch, Ray and MLflow."""

import sys
from dataclasses import replace

from tolmach.checks import resolve
from tolmach.config import SweepConfig, as_text, flatten
from tolmach.corpus.losses import check_some_audio
from tolmach.errors import InputError
from tolmach.recipes.entries import entry
from tolmach.recipes.finetuning import check_flags
from tolmach.recipes.launch import read_for_training, running
from tolmach.sweeps.space import Trial, trials_of
from tolmach.terminal import console_on

_OWN = ("vary", "trials", "seeds", "early_stop", "measure")  # these may change while a sweep stays one MLflow run


def launch_sweep(name: str, config: SweepConfig) -> None:
    trials, config = trials_of(name, config), resolve(config)
    check_flags(config, trials[0].values)
    if any(bool(trial.config.lora) != bool(config.lora) for trial in trials):
        raise InputError("LoRA has a learning rate of its own: add --lora 8, and sweep ranks above 0 alone")
    manifest, varied = read_for_training(name, config), list(trials[0].values)
    entry(config.system, manifest, replace(config, split="dev"))
    usual = entry(config.system, manifest, config)
    if usual.system.kind != "mt":
        check_some_audio(manifest)
    plan = f"preset {config.preset}, {len(trials)} trials of {config.system} over {', '.join(varied) or 'seeds'}"
    if config.dry_run:
        return console_on(sys.stdout).print("\n".join([f"{name:8} {plan}", *map(_rehearsed, trials)]))
    fixed = {key: value for key, value in flatten(config).items() if key not in (*_OWN, *varied, "seed")}
    with running(name, config, manifest, plan, fixed | {"varied": tuple(varied)}) as (job, tracker):
        from tolmach.sweeps.run import sweep

        tracker.tag(
            {"system": config.system, "sweep": name} | {f"sweep.{own}": as_text(vars(config)[own]) for own in _OWN}
        )
        sweep(job, tracker, manifest, trials, usual)


def _rehearsed(trial: Trial) -> str:
    try:
        resolve(trial.config)
    except InputError as error:
        return f"trial    {trial.name} is impossible: {error}"
    return f"trial    {trial.name}"
