"""How a language model finds each translation: one from the Hugging Face Hub, or any that gives the same numbers."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from tolmach.core.sampler import passes, stack
from tolmach.quality.pretrained import loading
from tolmach.quality.surface import Values

# For each sentence, in any order: its number, its tokens, and the negative log-probability of each.
Reading = Iterator[tuple[int, NDArray[np.int64], NDArray[np.float32]]]
Reader = Callable[[Sequence[str]], Reading]

_TOKENS_IN_PASS, _MOST_TOKENS = 1500, 500


def fluency(read: Reader, sentences: Sequence[str]) -> tuple[Values, Values]:
    """Each sentence's perplexity, and its log less that of its tokens taken alone.

    Perplexity is high for rare words as well as for bad text. The second number (Pauls and Klein 2012) is not.
    """
    order, tokens, surprises = zip(*read(sentences), strict=True)
    lengths, every = np.array([len(row) for row in tokens]), np.concatenate(tokens)
    alone, starts = np.log(len(every) / np.bincount(every)[every]), lengths.cumsum() - lengths
    mean, usual = (
        np.add.reduceat(values, starts) / lengths for values in (np.concatenate(surprises, dtype=float), alone)
    )
    back = np.argsort(order)
    return np.exp(mean)[back], (mean - usual)[back]


def hub_reader(name: str) -> Reader:
    """A causal model, by its name or folder."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with loading("--lm", name):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        splitter = AutoTokenizer.from_pretrained(name)
        model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        start = [token for token in (splitter.bos_token_id, splitter.eos_token_id) if token is not None][:1]
    model.to(device).eval()

    @torch.inference_mode()
    def read(sentences: Sequence[str]) -> Reading:
        # Such a model reads running text, where a sentence ends with its line.
        ids = splitter([f"{sentence}\n" for sentence in sentences], add_special_tokens=False)["input_ids"]
        rows = [np.array([*start, *row, *start * (not row)][:_MOST_TOKENS]) for row in ids]
        lengths = np.array([len(row) for row in rows])
        for numbers in passes(np.argsort(lengths), lengths, _TOKENS_IN_PASS):
            tokens = torch.from_numpy(stack([rows[number] for number in numbers])).to(device)
            logits = model(tokens[:, :-1], use_cache=False).logits
            found = (logits.logsumexp(2) - logits.gather(2, tokens[:, 1:, None])[..., 0]).numpy(force=True)
            yield from ((n, rows[n][1:], row[: lengths[n] - 1]) for n, row in zip(numbers, found, strict=True))

    return read
