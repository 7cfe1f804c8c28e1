"""Run a sweep's trials under Ray Tune. Each is a process that starts Ray Train runs of its own."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from tolmach.cluster.news import Listener, News, relay
from tolmach.errors import InputError, last_line

_FIRST_RUNG, _REDUCTION = 20, 2  # the worse half stops at 20%, 40% and 80% of the steps

Judge = Callable[[int, float], None]  # takes the per cent of the steps done, and a score where higher is better
Work = Callable[[int, Listener, Judge], None]  # takes the trial's number, and a way to send news to the driver


@dataclass(frozen=True)
class Ended:
    """The last news of a trial. One that ended without a `cause` and had sent no result was stopped early."""

    cause: str = ""


def run_trials(
    work: Work,
    numbers: Sequence[int],
    at_once: int,
    listen: Callable[[int, Any], None],
    earlier: Sequence[Mapping[int, float]] | None = None,
) -> None:
    """Given the `earlier` trials' scores at each per cent, even none, ASHA stops poor trials."""
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = os.environ["TUNE_DISABLE_STRICT_METRIC_CHECKING"] = "1"
    scheduler, shared = None if earlier is None else _asha(earlier), [ray.put(work)]

    # A trial drives runs of its own, so it must not be on a node that can vanish. Tune needs it to ask for something.
    beside_driver = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])

    def launch(news: News) -> None:
        with tempfile.TemporaryDirectory(prefix="tolmach-", ignore_cleanup_errors=True) as folder:
            tune.Tuner(
                tune.with_resources(tune.with_parameters(_trial, work=shared, news=news), beside_driver),
                param_space={"number": tune.grid_search(list(numbers))},
                tune_config=tune.TuneConfig(scheduler=scheduler, max_concurrent_trials=at_once),
                # The cache knows what is finished, so Tune's own record is not kept.
                run_config=tune.RunConfig(storage_path=folder, verbose=0, callbacks=[_Ends(news)]),
            ).fit()

    relay(launch, lambda item: listen(*item))


def _asha(earlier: Sequence[Mapping[int, float]]) -> ASHAScheduler:
    scheduler = ASHAScheduler("percent", "score", "max", 101, _FIRST_RUNG, _REDUCTION)
    for number, scores in enumerate(earlier):  # so that a resumed search judges as strictly as one left alone
        trial: Any = SimpleNamespace(trial_id=f"earlier-{number}")
        scheduler.on_trial_add(trial, trial)
        for percent, score in sorted(scores.items()):
            scheduler.on_trial_result(trial, trial, {"percent": percent, "score": score})
    return scheduler


def _trial(config: dict[str, int], work: list[ray.ObjectRef], news: News) -> None:
    number = config["number"]

    def judge(percent: int, score: float) -> None:
        if percent < 100 and math.isfinite(score):
            tune.report({"percent": percent, "score": score})

    try:
        ray.get(work[0])(number, lambda item: news.put((number, item)), judge)
    except (InputError, OSError) as error:
        news.put((number, Ended(str(error))))


class _Ends(tune.Callback):
    def __init__(self, news: News) -> None:
        self._news = news

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._news.put((trial.config["number"], Ended()))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        last = last_line(trial.get_error() or "its process died")
        self._news.put((trial.config["number"], Ended(f"{last} (more in ray.log)")))
