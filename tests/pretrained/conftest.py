from dataclasses import replace

import pytest
import torch

from samples import extract, write_corpus
from tolmach.cli.job import settings
from tolmach.config import Config
from tolmach.recipes.build import plan
from tolmach.recipes.entries import entry
from tolmach.stages.prepare import Corpus
from tolmach.stages.train import work_of
from tolmach.storage import Location
from tolmach.workers.seat import Seat


@pytest.fixture(scope="session")
def small_whisper(tmp_path_factory):
    """Whisper's vocabulary and prompts, with a few random weights."""
    import transformers

    name, folder = "openai/whisper-tiny", tmp_path_factory.mktemp("whisper")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{part}_{size}": value for size, value in sizes.items() for part in ("encoder", "decoder")}
    torch.manual_seed(0)
    config = transformers.WhisperConfig.from_pretrained(name, d_model=32, init_std=0.1, **sizes)
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(name)
    model.save_pretrained(folder)
    transformers.WhisperProcessor.from_pretrained(name).save_pretrained(folder)
    return folder


@pytest.fixture
def tuned(tmp_path):
    """Runs the only stage of a job in this process, and returns its model's folder."""

    def tune(flags, directions=None, stop=None, name="cache"):
        config, store = settings(Config, "a2a", flags.split()), Location.of(tmp_path / name)
        if not (root := tmp_path / "corpus").exists():
            write_corpus(root, 12, 2, directions)
        corpus = Corpus(*extract(root, tmp_path / "features", config.features == "stored"))
        (stage,) = plan(corpus, store, [entry("a2a", corpus.manifest, config)])[1]
        stage.folder.path.mkdir(parents=True, exist_ok=True)
        fit, loader = work_of(stage, corpus, store, config)
        steps = map(loader.batches, range(fit.start, stop or fit.settings.steps))
        replace(fit, sample=None)(Seat(), steps)
        return stage.model.path

    return tune
