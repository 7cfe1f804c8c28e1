"""Small models, batches and corpora that tests build for themselves."""

import numpy as np
import torch

from tolmach.config import Architecture, Augment, Subwords
from tolmach.core.batch import Batch
from tolmach.core.layout import Extent, Layout
from tolmach.core.model import Model
from tolmach.core.sampler import Plan, stack
from tolmach.core.tokens import EOS, PAD
from tolmach.corpus.layouts import read_corpus
from tolmach.corpus.selection import select_speech
from tolmach.features import Clips, shards
from tolmach.loader import Loader
from tolmach.vocab import Vocabulary

SHAPE = Architecture(
    width=16, feed_forward=32, heads=2, encoder_layers=2, decoder_layers=2, channels=16, local_kernel=3
)
WORDS = {
    "en": ["one", "two", "three", "four"],
    "de": ["eins", "zwei", "drei", "vier"],
    "fr": ["un", "deux", "trois", "quatre"],
    "zh-CN": ["一", "二", "三", "四"],
}


def small_model(tokens=12, shape=SHAPE, ctc_tokens=0):
    torch.manual_seed(0)
    return Model(shape, tokens, ctc_tokens)


def small_vocabulary():
    return Vocabulary.learn(["eins zwei drei", "一二三"], ["de", "zh-CN"], Subwords())


def examples(frames, tokens, seed=0):
    """A (features, tokens) pair for each pair of lengths."""
    rng = np.random.default_rng(seed)
    return [
        (rng.standard_normal((length, 80)).astype(np.float16), np.array([EOS, 4, *rng.integers(5, 12, count), EOS]))
        for length, count in zip(frames, tokens, strict=True)
    ]


def batch_of(pairs):
    features, tokens = zip(*pairs, strict=True)
    transcripts = stack([row[2:-1][:2] for row in tokens], PAD)
    frames = np.array([len(clip) for clip in features])
    return Batch(np.concatenate(features), frames, stack(tokens, PAD), transcripts)


def logits_of(model, speech, rows):
    """The logits (positions, vocabulary) that follow each token of each row, without any cache."""
    lengths = np.array([len(row) for row in rows])
    layout = Layout.of(torch.from_numpy(lengths), Extent.of(lengths))
    return model.decoder(torch.from_numpy(np.concatenate(rows)), layout, speech).split(lengths.tolist())


def tones(numbers, rate=16_000):
    """A stand-in for speech: a fifth of a second of one pitch for each word."""
    time = np.arange(rate // 5) / rate
    wave = np.concatenate([0.3 * np.sin(2 * np.pi * 400 * (number + 1) * time) for number in numbers])
    return (wave + np.random.default_rng(list(numbers)).normal(0, 0.01, len(wave))).astype(np.float32)


def write_corpus(root, train=24, held_out=4, directions=None):
    """By default en-de, en-zh-CN and fr-en, in CoVoST 2's layout. Clips are numbered through train, dev and test."""
    import soundfile  # not at the top: the GPU tests run without it

    rng = np.random.default_rng(0)
    for source, targets in (directions or {"en": ["de", "zh-CN"], "fr": ["en"]}).items():
        (root / source / "clips").mkdir(parents=True)
        tables = {"validated.tsv": ["client_id\tpath\tsentence"]}
        for number, split in enumerate(["train"] * train + ["dev"] * held_out + ["test"] * held_out):
            said = rng.integers(4, size=rng.integers(4, 8))
            text = {code: (" " * (code != "zh-CN")).join(words[i] for i in said) for code, words in WORDS.items()}
            soundfile.write(root / source / "clips" / f"{number}.wav", tones(said), 16_000)
            tables["validated.tsv"].append(f"{split}-{number % 2}\t{number}.wav\t{text[source]}")
            for target in targets:
                rows = tables.setdefault(f"covost_v2.{source}_{target}.tsv", ["path\ttranslation\tsplit"])
                rows.append(f"{number}.wav\t{text[target]}\t{split}")
        for name, rows in tables.items():
            (root / source / name).write_text("\n".join(rows) + "\n", "utf-8")
    return root


def extract(root, cache, stored=True):
    """A corpus's manifest and clips, without Ray."""
    manifest = read_corpus(root)
    every = list(shards(cache, manifest.utterances, stored))
    for shard in every:
        shard.write()
    return manifest, Clips(every, manifest.utterances)


def loader_of(manifest, clips, pass_frames=10_000, targets=1):
    data = select_speech(manifest, clips.table, manifest.tasks("st"), "train", transcripts=False)
    vocabulary = Vocabulary.learn(data.rows["text"].to_pylist(), WORDS, Subwords())
    task, frames = data.rows["task"].to_numpy(), data.rows["length"].to_numpy()
    heard = data.rows["utterance"].to_numpy()
    plan = Plan(task, frames, heard, temperature=2, batch_frames=900, bucket_frames=300, seed=1, targets=targets)
    prompts = [vocabulary.prompt(task.target) for task in data.tasks]
    policy = Augment(stretch=0.1, warp=2)
    return Loader(data.rows, clips, plan, prompts, vocabulary, None, policy, 1, pass_frames)
