"""Write the folder that Transformers opens. Whatever rules that out is found before anything slow is loaded."""

import importlib.util
import os
import tempfile
from pathlib import Path

from tolmach.config import Search
from tolmach.errors import InputError
from tolmach.export.readme import readme
from tolmach.modelcard import SPLITTER_FILE, ModelCard


def export(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> ModelCard:
    """Write a model's folder as a Speech2Text folder with a model card. `out` must be new or empty."""
    model, out = Path(model), Path(out)
    card = ModelCard.load(model)
    if reason := _obstacle(card):
        raise InputError(f"Speech2Text cannot express {model}: {reason}")
    check_empty(out)
    if not importlib.util.find_spec("transformers"):
        raise InputError("exporting needs Transformers: pip install 'tolmach[export]'")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
        _write(model, card, Path(scratch))
        for path in sorted(Path(scratch).iterdir()):
            path.chmod(out.stat().st_mode & 0o666)  # safetensors lets only the owner read
            path.rename(out / path.name)
    return card


def check_empty(out: Path) -> None:
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty: give --out a new or empty folder")


def _obstacle(card: ModelCard) -> str | None:
    if card.reads_samples:
        return "it is a Whisper, which Transformers opens as it is" if card.whisper else "it has a wav2vec 2.0 encoder"
    if (shape := card.architecture).reads_text:
        return "it is a text model"
    if shape.local_kernel:
        return "its encoder layers have convolutions; train with --recipe paper, or with --model.local-kernel 0"
    return None


def _write(model: Path, card: ModelCard, folder: Path) -> None:
    import transformers

    from tolmach.artifacts import write_json, write_text
    from tolmach.audio import RATE
    from tolmach.core.tokens import BLANK, EOS, PAD
    from tolmach.export.weights import as_speech2text
    from tolmach.saved import load_model
    from tolmach.vocab import Vocabulary

    vocabulary, peer = Vocabulary.load(model), as_speech2text(load_model(model))
    peer.generation_config = transformers.GenerationConfig(
        bos_token_id=BLANK,
        pad_token_id=PAD,
        eos_token_id=EOS,
        decoder_start_token_id=EOS,
        num_beams=Search.beam,
        length_penalty=Search.length_penalty,
        early_stopping=card.scores_tag,
        max_length=card.token_limit(2**31) + 2,  # with </s> at each end
        suppress_tokens=[PAD],
        forced_bos_token_id=vocabulary.tags.get(card.languages[0]),
        begin_suppress_tokens=None if vocabulary.tags else [EOS],
    )
    transformers.logging.disable_progress_bar()
    peer.save_pretrained(folder)
    write_json(folder / "vocab.json", {piece: number for number, piece in enumerate(vocabulary.pieces)})
    tokenizer = transformers.Speech2TextTokenizer(
        str(folder / "vocab.json"),
        str(model / SPLITTER_FILE),
        additional_special_tokens=[vocabulary.pieces[tag] for tag in vocabulary.tags.values()],
        clean_up_tokenization_spaces=False,
    )
    extractor = transformers.Speech2TextFeatureExtractor(sampling_rate=card.sample_rate or RATE)
    transformers.Speech2TextProcessor(extractor, tokenizer).save_pretrained(folder)
    extractor.save_pretrained(folder)  # in a file of its own too, where Transformers 4 looks for it
    write_text(folder / "README.md", readme(card, bool(vocabulary.tags), peer.num_parameters()))
