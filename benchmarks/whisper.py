#!/usr/bin/env python3
"""Whisper beside plain Transformers: the text of a run, or fine-tuning against Seq2SeqTrainer.

`same MODEL RUN CORPUS` decodes a run's rows in Transformers. `tune MODEL CORPUS` trains a recogniser on both sides with
the same rows in a step, rate and number of steps, and scores both models as `tolmach evaluate` does.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import soundfile
import soxr
import torch
import transformers
from rows import job

from tolmach.cli.job import settings
from tolmach.config import Config
from tolmach.core.cpu import keep_memory, onednn
from tolmach.corpus.layouts import read_corpus
from tolmach.tasks import is_unspaced, parse_task, primary


def _opened(name: str) -> tuple[Any, Any]:
    keep_memory()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    return model, transformers.WhisperProcessor.from_pretrained(name)


def _features(processor: Any, file: str) -> torch.Tensor:
    wave, rate = soundfile.read(file, dtype="float32", always_2d=True)
    wave = soxr.resample(wave.mean(1), rate, 16_000)
    return processor.feature_extractor(wave, sampling_rate=16_000, return_tensors="pt").input_features


def same(flags: argparse.Namespace) -> None:
    (model, processor), spoken = _opened(flags.model), read_corpus(flags.corpus).utterances
    files = dict(zip(spoken["clip"].to_pylist(), spoken["file"].to_pylist(), strict=True))
    beam = json.loads((flags.run / "run.json").read_text())["settings"]["search.beam"]
    rows = pq.read_table(flags.run / "hypotheses.parquet").to_pylist()[:: flags.every]
    began, equal = time.monotonic(), 0
    for row in rows:
        task = parse_task(row["task"])
        translates = task.kind == "st" and task.target == "en"
        prompt = (task.source, "translate") if translates else (task.target, "transcribe")
        options = {"language": primary(prompt[0]), "task": prompt[1], "num_beams": beam, "early_stopping": True}
        tokens = model.generate(_features(processor, files[row["clip"]]), **options)
        text = processor.decode(tokens[0], skip_special_tokens=True).strip()
        equal += text == row["hypothesis"]
        if text != row["hypothesis"]:
            print(f"{row['task']} {row['clip']}\n  {row['hypothesis'][:200]!r}\n  {text[:200]!r}", flush=True)
    print(f"{equal} of {len(rows)} are equal; Transformers took {time.monotonic() - began:.0f} s")


def _trainer(flags: argparse.Namespace, config: Config, out: Path) -> None:
    """With its best settings here: bf16, features that are ready, fused Adam and no checkpoints."""
    (model, processor), manifest, stage = _opened(flags.model), read_corpus(flags.corpus), config.asr
    (task,) = manifest.tasks("asr")
    processor.tokenizer.set_prefix_tokens(primary(task.source), "transcribe")
    rows = manifest.rows([task], "train")
    files = manifest.utterances["file"].take(rows["utterance"]).to_pylist()
    texts = [" " * (not is_unspaced(task.source)) + text for text in rows["text"].to_pylist()]
    examples = [
        {"input_features": _features(processor, file)[0], "labels": torch.tensor(processor.tokenizer.encode(text)[1:])}
        for file, text in zip(files, texts, strict=True)
    ]

    def collate(some: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
        labels = torch.nn.utils.rnn.pad_sequence([each["labels"] for each in some], True, -100)
        return {"input_features": torch.stack([each["input_features"] for each in some]), "labels": labels}

    clips = round(stage.batch_frames / 100 / sum(soundfile.info(file).duration for file in files) * len(files))
    arguments = transformers.Seq2SeqTrainingArguments(
        output_dir=str(out),
        use_cpu=True,
        bf16=flags.precision == "bf16",
        per_device_train_batch_size=clips,
        max_steps=stage.steps,
        warmup_steps=stage.warmup,
        learning_rate=stage.learning_rate,
        adam_beta2=stage.beta2,
        optim="adamw_torch_fused",
        seed=config.seed,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        logging_steps=10,
    )
    model.set_attn_implementation(flags.attention)
    with onednn(flags.attention == "eager"):  # through oneDNN, products are faster and fused attention is slower
        transformers.Seq2SeqTrainer(model, arguments, collate, examples).train()
    model.generation_config.suppress_tokens = list(range(model.config.eos_token_id + 1, model.config.vocab_size))
    model.save_pretrained(out)  # free to write any text, as Tolmach's is
    processor.save_pretrained(out)


def tune(flags: argparse.Namespace) -> None:
    given = ["--pretrained", flags.model, "--corpus", str(flags.corpus), "--precision", flags.precision, *flags.more]
    with tempfile.TemporaryDirectory() as scratch:
        work, began = Path(scratch), time.time()
        if job.start("asr", work, given).wait():
            raise job.failure(work)
        (ours,) = work.glob("cache/asr-*/model/model.safetensors")
        print(f"Tolmach: {ours.stat().st_mtime - began:.0f} s to the saved model", flush=True)
        began = time.time()
        _trainer(flags, settings(Config, "", given), work / "peer")
        print(f"Seq2SeqTrainer: {time.time() - began:.0f} s to the saved model", flush=True)
        command = Path(sys.executable).with_name("tolmach")
        task = str(read_corpus(flags.corpus).tasks("asr")[0])
        for arguments in (
            ["evaluate", "peer", "--corpus", flags.corpus, "--tasks", task, "--out", "trainer"],
            ["compare", "trainer", "out"],
        ):
            subprocess.run([command, *arguments], cwd=work, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (same, tune):
        (own := commands.add_parser(command.__name__)).set_defaults(command=command)
        own.add_argument("model")
        if command is same:
            own.add_argument("run", type=Path)
            own.add_argument("--every", type=int, default=1, help="decode only every so many rows")
        else:
            own.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
            own.add_argument("--attention", choices=["eager", "sdpa"], default="eager", help="the peer's")
        own.add_argument("corpus", type=lambda path: Path(path).resolve())
    flags, more = parser.parse_known_args()
    flags.more = more  # the job's own
    transformers.logging.set_verbosity_error()
    flags.command(flags)


if __name__ == "__main__":
    main()
