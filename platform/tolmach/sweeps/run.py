"""Run a sweep: plan its trials, train those that have no outcome yet, and score the winner on test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tolmach.checks import resolve
from tolmach.cluster.tune import run_trials
from tolmach.config import SweepConfig, flatten
from tolmach.dashboards.outcomes import Sweep, ranked, standing_of
from tolmach.errors import InputError
from tolmach.manifest import Manifest
from tolmach.recipes.build import decodings_of, described, prepared, stages_of
from tolmach.recipes.entries import Entry, entry
from tolmach.recipes.models import Models
from tolmach.stages.evaluate import evaluate
from tolmach.stages.job import Job
from tolmach.stages.prepare import Corpus, account
from tolmach.stages.publish import publish, withdraw
from tolmach.stages.record import corpus_tags, job_tags
from tolmach.sweeps.ledger import Ledger
from tolmach.sweeps.space import Trial
from tolmach.sweeps.trial import Planned, Work
from tolmach.tables import show_ranking
from tolmach.tracking.runs import Tracker


def sweep(job: Job[SweepConfig], tracker: Tracker, manifest: Manifest, trials: Sequence[Trial], usual: Entry) -> None:
    """`usual` is the job with no setting changed."""
    corpus, config = prepared(job, manifest, [usual]), job.config
    tracker.tag(tags := corpus_tags(corpus))
    models = Models(config, corpus, job.places.cache)
    planned = [_plan(job, models, trial) for trial in trials]
    _check_plans(config, plans := [plan for plan in planned if isinstance(plan, Planned)])
    tags |= job_tags(config.system, manifest)
    runs = [Ledger(job, tracker, trial, plan, tags) for trial, plan in zip(trials, planned, strict=True)]
    account(job, [manifest.left_out, *(stage.data.left_out for plan in plans[:1] for stage in plan.stages)])
    _train(job, corpus, runs)

    withdraw(job.places.out)
    outcomes = [run.outcome for run in runs if run.outcome]
    result = Sweep(job.system, config.measure, outcomes, {name: flatten(config)[name] for name in trials[0].values})
    result.save(job.places.out)
    show_ranking(job.console, result)
    tracker.attach(job.places.out, result.files(job.places.out))
    if not (order := ranked(outcomes)):
        raise InputError(f"no trial finished; {outcomes[0].name}: {outcomes[0].cause}")
    winner = next(run for run in runs if run.outcome == order[0][0])
    assert isinstance(winner.plan, Planned)
    tracker.tag({"winner": winner.trial.setting})
    tied = sum(standing_of(some) == standing_of(order[0]) for some in order)
    job.console.print(f"\nwinner   {winner.trial.name}" + f", the first of {tied} settings that tie" * (tied > 1))
    final = job.under(replace(winner.plan.config, split=config.split))
    parts = usual.system.parts(replace(models, config=final.config), usual.trained)
    (evaluation,) = evaluate(
        final, corpus, {f"{config.system} {winner.trial.setting}".strip(): decodings_of(final, usual, parts)}
    )
    publish(final, tracker, described(evaluation, winner.plan.stages), with_models=True)


def _plan(job: Job[SweepConfig], models: Models, trial: Trial) -> Planned | InputError:
    try:
        config = resolve(trial.config)
        chosen = entry(job.config.system, models.corpus.manifest, config)
        parts = chosen.system.parts(replace(models, config=config), chosen.trained)
        decodings = decodings_of(job.under(config), chosen, parts)
        return Planned(trial.name, config, stages_of(parts), decodings)
    except InputError as error:
        return error


def _check_plans(config: SweepConfig, plans: Sequence[Planned]) -> None:
    distinct = {(*(stage.folder for stage in plan.stages), plan.config.search) for plan in plans}
    if len(plans) > len(distinct) == len({plan.config.seed for plan in plans}):
        raise InputError(f"what this sweep varies changes nothing in the system {config.system} on this corpus")
    if config.early_stop and any(plan.goal.lineage != plan.stages for plan in plans):
        raise InputError(f"--early-stop needs a system of one model, and {config.system} has several")


def _resized(runs: Sequence[Ledger]) -> set[str]:
    """The names of the stages whose vocabulary's size differs between trials."""
    stages = [stage for run in runs if isinstance(run.plan, Planned) for stage in run.plan.stages]
    sizes = Counter(name for name, _ in {(s.name, s.method.vocab.size) for s in stages if s.method.vocab.kind == "bpe"})
    return {name for name, count in sizes.items() if count > 1}


def _train(job: Job[SweepConfig], corpus: Corpus, runs: Sequence[Ledger]) -> None:
    for run in runs:
        run.recall()
    plans = {n: run.plan for n, run in enumerate(runs) if not run.outcome and isinstance(run.plan, Planned)}
    if not plans:
        return
    cluster = job.cluster.among_trials(len(plans))
    job.console.print(f"trials   {len(plans)} of {len(runs)} to run, {cluster.trials} at a time")
    work = Work(job.system, job.places, cluster, corpus, plans, _resized(runs), job.config.early_stop)
    earlier = [run.standings() for run in runs if run.outcome] if job.config.early_stop else None
    run_trials(work, list(plans), cluster.trials, lambda n, news: runs[n].hear(news), earlier)
