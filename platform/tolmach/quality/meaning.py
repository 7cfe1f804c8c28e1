"""Whether a translation means what its transcript does, by multilingual sentence embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tolmach.quality.pretrained import loading
from tolmach.quality.surface import Values

_AT_ONCE = 20_000


class Meaning:
    def __init__(self, name: str) -> None:
        with loading("--meaning", name):
            from sentence_transformers import SentenceTransformer

            self._model = SentenceTransformer(name)
        self._sources: tuple[pa.Array, NDArray[np.float16]] | None = None  # English serves fifteen directions in a row

    def similarity(self, transcripts: pa.ChunkedArray, translations: pa.ChunkedArray) -> Values:
        """The cosine of each pair."""
        if not self._sources or not pc.all(pc.is_in(transcripts, self._sources[0])).as_py():
            self._sources = transcripts.unique(), self._embed(transcripts.unique())
        known, sources = self._sources
        targets = self._embed(distinct := translations.unique())
        rows = np.stack([pc.index_in(transcripts, known).to_numpy(), pc.index_in(translations, distinct).to_numpy()], 1)
        parts = np.array_split(rows, len(rows) // _AT_ONCE + 1)
        return np.concatenate([np.einsum("ij,ij->i", sources[p[:, 0]], targets[p[:, 1]], dtype=float) for p in parts])

    def _embed(self, sentences: pa.Array) -> NDArray[np.float16]:
        parts = (sentences[start : start + _AT_ONCE].to_pylist() for start in range(0, len(sentences), _AT_ONCE))
        options = {"batch_size": 128, "normalize_embeddings": True, "show_progress_bar": False}
        return np.concatenate([np.asarray(self._model.encode(part, **options), np.float16) for part in parts])  # type: ignore[call-overload]
