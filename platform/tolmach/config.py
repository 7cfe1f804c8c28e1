"""Every setting of a job, with its default and its help text. The defaults are the paper's preset `s`."""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, Literal, TypeVar

MELS = 80  # filter banks in a frame

Preset = Literal["tiny", "s", "m", "l"]
Precision = Literal["auto", "bf16", "fp32"]
Recipe = Literal["paper", "strong"]


@dataclass(frozen=True)
class Architecture:
    """The model's shape, the same for ASR and ST; without convolutions, a text model's."""

    width: int = 256
    """Size of every hidden state (d_model)."""
    feed_forward: int = 2048
    """Inner size of each feed-forward layer."""
    heads: int = 4
    """Attention heads; must divide the width."""
    encoder_layers: int = 12
    """Transformer layers over the speech."""
    decoder_layers: int = 6
    """Transformer layers over the text."""
    convolutions: int = 2
    """Stride-2 convolutions before the encoder; each halves the frames. A text model has none."""
    channels: int = 1024
    """Channels of those convolutions, before their gates halve them."""
    local_kernel: int = 0
    """Frames that a depthwise convolution in each encoder layer spans: an odd number, or 0 for none."""
    activation: Literal["relu", "silu", "gelu"] = "relu"
    """In the feed-forward layers. ReLU's kink lets rounding errors grow over training; SiLU is smooth."""

    @property
    def reads_text(self) -> bool:
        return not self.convolutions


@dataclass(frozen=True)
class Subwords:
    """How text is cut into tokens."""

    kind: Literal["char", "bpe"] = "char"
    """Characters, or byte-pair pieces."""
    size: int = 5000
    """Most pieces in a `bpe` vocabulary. Every character of the training text is kept, even beyond this."""
    merge_ideographs: bool = True
    """Let a `bpe` piece span several Chinese characters. A small corpus has too few examples of each such piece."""


@dataclass(frozen=True)
class Augment:
    """Changes to the features in training. The defaults are SpecAugment's policy LB without time warping."""

    frequency_masks: int = 1
    """Bands of mel bins to blank."""
    frequency_width: int = 27
    """Each band is narrower than this many bins."""
    time_masks: int = 1
    """Runs of frames to blank."""
    time_width: int = 100
    """Each run is shorter than this many frames."""
    stretch: float = 0.0
    """Largest change of tempo, as a share."""
    warp: float = 0.0
    """Largest shift along the mel axis, in bins: it imitates other voices."""


UNCHANGED = Augment(frequency_masks=0, time_masks=0)


@dataclass(frozen=True)
class Training:
    """One training stage."""

    steps: int = 30_000
    """Updates to the weights."""
    batch_frames: int = 320_000
    """Frames in a step, over all workers; never more than the training set holds."""
    bucket_frames: int = 40_000
    """Frames in a length bucket, of which a step has one or more."""
    targets: int = 1
    """Rows that share a clip, which is encoded once for them all. Each row's frames count towards a step."""
    optimiser: Literal["adam", "muon"] = "adam"
    """Adam for all weights, or Muon for the hidden matrices and Adam for the rest."""
    beta2: float = 0.999
    """How slowly Adam forgets the size of past gradients."""
    weight_decay: float = 0.0
    """Decoupled weight decay."""
    learning_rate: float = 2e-3
    """The rate at the end of the warm-up."""
    warmup: int = 10_000
    """Steps over which the rate rises from zero."""
    decay: Literal["inverse-sqrt", "linear"] = "inverse-sqrt"
    """How the rate then falls."""
    dropout: float = 0.1
    """Dropout on embeddings and on each layer's branches."""
    inner_dropout: bool = True
    """Apply the same dropout to attention weights and inside feed-forward layers."""
    label_smoothing: float = 0.1
    """Probability spread over the wrong tokens."""
    ctc_weight: float = 0.0
    """Weight of an added CTC loss on the transcript."""
    clip_norm: float = 10.0
    """Largest gradient norm."""
    freeze_encoder: int = 0
    """Steps for which a pretrained encoder stays fixed."""
    checkpoint_every: int = 1000
    """Most steps between checkpoints."""
    checkpoints: int = 10
    """Fewest checkpoints in the stage."""
    keep: Literal["average", "best"] = "average"
    """The final model is the mean of the last checkpoints, or the one with the lowest loss on the whole dev set."""
    average: int = 5
    """How many checkpoints that mean takes."""


@dataclass(frozen=True)
class TextTraining(Training):
    """A text model and its training. Where a setting speaks of frames, read characters of the source."""

    model: Architecture = Architecture(width=512, heads=8, encoder_layers=3, decoder_layers=3, convolutions=0)
    vocab: Subwords = Subwords("bpe", 5000)
    temperature: float = 1.0
    """A direction with n rows is drawn in proportion to n^(1/T)."""


@dataclass(frozen=True)
class Pretraining:
    """Where the ASR stages differ from the job's own settings. Jobs that agree on these share their encoders."""

    temperature: float | None = None
    """Default: --temperature."""
    vocab_kind: Literal["char", "bpe"] | None = None
    """Default: --vocab.kind."""
    vocab_size: int | None = None
    """Default: --vocab.size."""


@dataclass(frozen=True)
class Cascade:
    """The two systems that the job `cascade` joins."""

    asr: Literal["asr", "asr-multi"] = "asr"
    """The recogniser."""
    mt: Literal["mt", "mt-rev", "a2e-mt", "e2a-mt", "a2a-mt"] = "mt"
    """The text model."""


# The paper gives no schedule for its text models; this is a usual one for Transformer base.
_TEXT = TextTraining(
    batch_frames=32_000,
    bucket_frames=16_000,
    beta2=0.98,
    learning_rate=5e-4,
    warmup=4000,
    dropout=0.3,
    inner_dropout=False,
    keep="best",
)
_MULTI_TEXT = replace(
    _TEXT,
    steps=100_000,
    batch_frames=128_000,
    model=replace(_TEXT.model, encoder_layers=6, decoder_layers=6),
    vocab=Subwords("bpe", 40_000),
)


@dataclass(frozen=True)
class Search:
    """Decoding."""

    beam: int = 5
    """Hypotheses kept at each step; 1 is greedy search."""
    length_penalty: float = 1.0
    """A finished hypothesis's score is divided by its length to this power."""
    stop: Literal["auto", "early"] = "auto"
    """`early` stops once `beam` hypotheses have finished. With `auto`, only Whisper and imported models do."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """What training and evaluating have in common."""

    corpus: tuple[str, ...] = ()
    """One or more folders or tables: local, or such as s3:// or hf://. Default: the built-in synthetic demo."""
    exclude: tuple[str, ...] = ()
    """Lists from `tolmach corpus check`, whose marked rows are not trained on."""
    max_loss: float = 0.05
    """The largest share of a table whose clips may be missing."""
    out: str | None = None
    """Folder for this run's results: local, or such as s3://. Default: runs/<system>, or runs/evaluate."""
    cache: str = "runs/cache"
    """Folder for the stages that runs share: local, or such as s3://. Every node must reach it."""
    workers: int | None = None
    """Processes that train and decode. Default: one for each GPU, or one on CPUs."""
    min_workers: int | None = None
    """Go on with as few as this while nodes are missing. Default: --workers if that is given, else 1."""
    wait_minutes: float = 60.0
    """How long to wait for a cluster that has too few nodes, before giving up."""
    split: Literal["test", "dev", "train", "test-extended", "dev-extended"] = "test"
    """The split to score. Compare settings on dev. The extended ones add other recordings of the same sentences."""
    features: Literal["stored", "audio"] = "stored"
    """Keep filter banks in the cache, or compute them from the audio for every batch. The batches are the same."""
    search: Search = Search()

    @property
    def scored_split(self) -> str:
        """The manifest's name for `split`."""
        return self.split.removesuffix("-extended")


@dataclass(frozen=True, kw_only=True)
class Config(Run):
    """Train a speech translation system, and score it."""

    preset: Preset = "s"
    """Sets the defaults of the dotted flags: s, m and l are the paper's; tiny learns in minutes on a laptop."""
    recipe: Recipe | None = None
    """Changes the preset's defaults to the paper's method or a stronger one. s, m and l are the paper's."""
    pretrained: str | None = None
    """Fine-tune this: a Tolmach model, a Whisper such as openai/whisper-small, or a wav2vec 2.0 encoder."""
    lora: int = 0
    """Leave Whisper's weights as they are, and learn changes of this rank to its layers' matrices."""
    encoder_rate: float = 3e-5
    """The learning rate of a wav2vec 2.0 encoder; 0 freezes it."""
    steps: int | None = None
    """Steps of each training stage, in place of --asr.steps, --st.steps and the like."""
    languages: tuple[str, ...] = ()
    """Use only these languages, and the directions between them, such as fr de en."""
    directions: tuple[str, ...] = ()
    """Use only these directions, such as fr-en en-de."""
    with_asr: bool = False
    """Train speech translation models on their sources' transcripts too, and score them on both."""
    asr_first: bool = True
    """Start a multilingual speech translation model from the encoder of a recogniser, which is trained for that."""
    dry_run: bool = False
    """List the stages, their size and which are cached, and do nothing."""
    seed: int = 1
    """Decides the initial weights, the batches and the augmentation."""
    temperature: float = 2.0
    """A direction with n rows is drawn in proportion to n^(1/T); 1 is the natural mix."""
    precision: Precision = "auto"
    """Arithmetic in training: auto is bf16 where the hardware gains from it, else fp32."""
    pass_frames: int | None = None
    """Most frames in one forward pass. Default: 50,000, or what a GPU holds. A step's rows stay the same."""
    checkpoint_minutes: float = 2.0
    """Also write a checkpoint whenever this long has passed without one. It does not enter the final average."""
    shard_optimiser: bool = False
    """Each worker keeps the optimiser's state for only its share of the weights, to save memory."""
    recompute: bool = False
    """Compute each layer's activations again in the backward pass, to save memory."""
    model: Architecture = Architecture()
    vocab: Subwords = Subwords()
    augment: Augment = Augment()
    asr: Training = Training(steps=60_000, batch_frames=400_000, dropout=0.15)
    st: Training = Training(freeze_encoder=1000)
    mt: TextTraining = _TEXT
    multi_mt: TextTraining = _MULTI_TEXT
    pretraining: Pretraining = Pretraining()
    cascade: Cascade = Cascade()


@dataclass(frozen=True, kw_only=True)
class PaperConfig(Config):
    """Train and score the paper's systems, and write its Tables 2 to 4. --preset s gives the paper's sizes."""

    systems: tuple[str, ...] = ()
    """Rows of the tables, such as ST C-ST+Rev A2E-M. Default: all that the corpus allows."""


@dataclass(frozen=True, kw_only=True)
class SweepConfig(Config):
    """Train a system with several settings, rank them on dev, and score the winner on --split."""

    vary: tuple[str, ...] = ()
    """Settings and their values, such as temperature=1,2,5; or, with --trials, ranges such as st.dropout=0..0.3."""
    trials: int | None = None
    """Draw this many settings at random; 0 for the whole grid, which is the default except in the joint search."""
    seeds: tuple[int, ...] = ()
    """Train each setting with each of these. Default: --seed."""
    early_stop: bool = False
    """In a random search, stop the worse half of the trials at 20%, 40% and 80% of their steps (ASHA)."""
    measure: Literal["chrF", "BLEU"] = "chrF"
    """Its mean over the directions ranks the trials. Recognisers are ranked by their error rates."""
    system: str = "a2a"
    """Any that `tolmach run` takes, but the paper."""


# Where and how a job runs. None of these changes its result, so it may resume with other values.
PRACTICAL = frozenset(
    {"out", "cache", "workers", "min_workers", "wait_minutes", "features", "pass_frames", "max_loss"}
    | {"checkpoint_minutes", "shard_optimiser", "recompute"}
)

AnyConfig = TypeVar("AnyConfig", bound=Config)


def flatten(settings: Any) -> dict[str, Any]:
    """A dataclass's settings by their dotted names."""
    flat = {}
    for name, value in vars(settings).items():
        flat.update({f"{name}.{key}": v for key, v in flatten(value).items()} if is_dataclass(value) else {name: value})
    return flat


def as_hashed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the later additions that are at their defaults, so that what earlier releases stored keeps its name."""
    later = {"checkpoints": Training.checkpoints, "asr_first": Config.asr_first}
    return {name: v for name, v in settings.items() if (name.rpartition(".")[2], v) not in list(later.items())}


def deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a job's flattened settings that its result depends on. A recipe only sets others."""
    idle = PRACTICAL | {"recipe"} | (set() if settings.get("pretrained") else {"pretrained", "lora", "encoder_rate"})
    return {name: value for name, value in as_hashed(settings).items() if name not in idle}


def as_text(value: object) -> str:
    """A setting's value as it would be typed."""
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)
