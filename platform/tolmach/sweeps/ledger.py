"""A trial as the driver sees it: its folder, its MLflow run, and its outcome once it has one."""

import functools
import json
from dataclasses import asdict
from typing import Any

from tolmach import artifacts, copies
from tolmach.cluster.tune import Ended
from tolmach.config import SweepConfig, deciding, flatten
from tolmach.curves import read_curve
from tolmach.dashboards.outcomes import TRIAL_FILE, TRIALS_FOLDER, Outcome, measure
from tolmach.dashboards.results import RESULT_FILES, read_result
from tolmach.errors import InputError
from tolmach.stages.describe import labels
from tolmach.stages.evaluate import Evaluation
from tolmach.stages.job import Job
from tolmach.stages.publish import write_run
from tolmach.stages.record import record
from tolmach.sweeps.space import Trial
from tolmach.sweeps.trial import Logged, Planned, standing
from tolmach.tracking.runs import Tracker

_STATUS = {"finished": "FINISHED", "stopped early": "KILLED", "failed": "FAILED"}


class Ledger:
    def __init__(
        self, job: Job[SweepConfig], parent: Tracker, trial: Trial, plan: Planned | InputError, tags: dict[str, str]
    ) -> None:
        self._job, self.trial, self.plan, self._started = job, trial, plan, False
        settings = flatten(plan.config if isinstance(plan, Planned) else trial.config)
        stages = [stage.folder.name for stage in plan.stages] if isinstance(plan, Planned) else []
        self._key = artifacts.fingerprint([deciding(settings), stages, tags])
        self._folder = job.places.out / TRIALS_FOLDER / trial.folder
        self.tracker = parent.child(self._key, trial.name, settings, tags)
        self.outcome: Outcome | None = None

    def recall(self) -> None:
        """A trial that failed is tried again. So is one that was stopped early, unless this sweep stops trials too."""
        path, kept = self._folder / TRIAL_FILE, ["finished", *["stopped early"] * self._job.config.early_stop]
        stored = Outcome(**json.loads(path.read_text("utf-8"))) if path.exists() else None
        if stored and stored.key == self._key and stored.status in kept:
            self.outcome = self._outcome(stored.status)
            self._say(f"{stored.status} before")
            self.tracker.unless_tagged("outcome", stored.status, self._record)  # a kill may have come in between
        elif isinstance(self.plan, InputError):
            self._end("failed", str(self.plan))

    def hear(self, news: Any) -> None:
        if self.outcome:
            return
        if not self._started:
            self._started = True
            (self._folder / TRIAL_FILE).unlink(missing_ok=True)
            self.tracker.reopen()
            self.tracker.tag({"outcome": "unfinished", "cause": ""})
        match news:
            case str() if not news.startswith(("training ", "estimate ")):
                self._say(news)
            case Logged(points, prefix):
                self.tracker.log(points, prefix)
            case Evaluation() if isinstance(self.plan, Planned):
                write_run(self.plan.config, self._folder, news)
                self._end("finished")
            case Ended(cause):
                self._end("failed" if cause else "stopped early", cause)

    def standings(self) -> dict[int, float]:
        if not isinstance(self.plan, Planned):
            return {}
        return dict(filter(None, map(functools.partial(standing, self.plan), read_curve(self.plan.goal.folder))))

    def _say(self, line: str) -> None:
        self._job.console.print(f"{self.trial.name}: {' '.join(line.split())}")

    def _outcome(self, status: str, cause: str = "") -> Outcome:
        score = measure(read_result(self._folder), self._job.config.measure) if status == "finished" else None
        if status == "stopped early":
            cause = f"at {max(self.standings(), default=0)}% of its steps"
        trial = self.trial
        return Outcome(
            trial.name,
            trial.setting,
            dict(trial.values),
            trial.seed,
            status,
            cause,
            score,
            self._folder.name,
            self._key,
        )

    def _end(self, status: str, cause: str = "") -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in RESULT_FILES * (status != "finished"):  # they would be another trial's
            (self._folder / name).unlink(missing_ok=True)
        self.outcome = outcome = self._outcome(status, cause)
        artifacts.write_json(self._folder / TRIAL_FILE, asdict(outcome))
        self._say(
            f"{status}: {outcome.cause}" if outcome.score is None else f"finished with {abs(outcome.score):.2f} on dev"
        )
        self._record()

    def _record(self) -> None:
        assert self.outcome
        tracker = self.tracker
        if isinstance(self.plan, Planned) and self.outcome.status != "failed":
            for folder, label in labels(self.plan.stages).items():
                tracker.log(read_curve(folder), f"{label}/")
        if isinstance(self.plan, Planned) and self.outcome.status == "finished":
            record(tracker, self._folder, read_result(self._folder))
            models = {model for decoding in self.plan.decodings for model in decoding.models}
            for model in models if len(models) == 1 else ():
                tracker.attach_model(copies.folder(model), "model")
        tracker.end(_STATUS[self.outcome.status])
        tracker.tag({"outcome": self.outcome.status, "cause": self.outcome.cause})
