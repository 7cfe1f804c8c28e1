"""A model as an MLflow `pyfunc`. Logged models name this module, so it must keep its name and `_load_pyfunc`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

import tolmach
from tolmach.config import Search
from tolmach.errors import InputError
from tolmach.modelcard import ModelCard


def log_model(client: MlflowClient, run_id: str, folder: Path, name: str) -> None:
    options = ParamSchema([ParamSpec("to", "string", ""), ParamSpec("beam", "long", Search.beam)])
    extra = "[pretrained]" * ModelCard.load(folder).reads_samples
    with tempfile.TemporaryDirectory() as scratch:
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            loader_module=__name__,
            data_path=str(folder),
            signature=ModelSignature(outputs=Schema([ColSpec("string")]), params=options),
            pip_requirements=[f"tolmach{extra}>={tolmach.__version__}"],
        )
        client.log_artifacts(run_id, f"{scratch}/model", name)


class _Predictor:
    def __init__(self, folder: str) -> None:
        self._translator = tolmach.load(folder)

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> list[str]:
        """Paths, or sentences for a text model; or a table with a column `audio` or `text`, and perhaps `to`."""
        options, is_table = params or {}, hasattr(model_input, "keys") and not hasattr(model_input, "tolist")
        wanted = "text" if self._translator.card.architecture.reads_text else "audio"
        if is_table and wanted not in model_input:
            raise InputError(f"this model needs a column `{wanted}`")
        rows = _listed(model_input[wanted] if is_table else model_input)
        targets = _listed(model_input["to"] if is_table and "to" in model_input else options.get("to", ""))
        targets, found = targets * len(rows) if len(targets) == 1 else targets, dict[int, str]()
        for language in dict.fromkeys(targets):
            numbers = [number for number, (_, to) in enumerate(zip(rows, targets, strict=True)) if to == language]
            texts = self._translator.stream(
                (rows[n] for n in numbers), language or None, beam=options.get("beam", Search.beam)
            )
            found |= dict(zip(numbers, texts, strict=True))
        return [found[number] for number in range(len(rows))]


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | Path) else list(values)


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(path)
