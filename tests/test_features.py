import numpy as np
import pyarrow as pa
import pytest
import soundfile

from samples import extract, loader_of, tones, write_corpus
from tolmach import audio
from tolmach.features import shards


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus")


def test_stored_features_and_audio_give_the_same_batches(corpus, tmp_path):
    stored = loader_of(*extract(corpus, tmp_path / "stored"))
    straight = loader_of(*extract(corpus, tmp_path / "straight", stored=False))
    assert not any(path.stat().st_size for path in (tmp_path / "straight").glob("*/features.f16"))
    for step in (0, 1, 77):
        np.testing.assert_equal(stored.batches(step), straight.batches(step))


def test_the_store_holds_each_clips_features_to_half_precision(corpus, tmp_path):
    manifest, clips = extract(corpus, tmp_path / "cache")
    for name, stored in zip(manifest.utterances["clip"].to_pylist(), clips.read(np.arange(64)), strict=True):
        exact = audio.features(*soundfile.read(corpus / name, dtype="float32"))
        np.testing.assert_allclose(stored, exact, rtol=1e-3, atol=1e-6)


def clips_in(batches):
    return [clip.tobytes() for batch in batches for clip in np.split(batch.features, batch.frames.cumsum()[:-1])]


def test_rows_and_their_augmentation_do_not_depend_on_workers_or_passes(corpus, tmp_path):
    prepared = extract(corpus, tmp_path / "cache")

    def rows(loader, step, workers):
        batches = [batch for rank in range(workers) for batch in loader.batches(step, rank, workers)]
        return sorted(clips_in(batches))

    assert rows(loader_of(*prepared), 5, 1) == rows(loader_of(*prepared, pass_frames=1), 5, 4)
    assert not set(rows(loader_of(*prepared), 5, 1)) & set(rows(loader_of(*prepared), 6, 1))


def test_the_dev_sample_takes_distinct_rows_and_all_of_a_small_set(corpus, tmp_path):
    loader = loader_of(*extract(corpus, tmp_path / "cache"))
    total = sum(loader.rows["length"].to_pylist())
    for most, rows in ((total, 72), (total / 2, 36), (1, 1)):
        clips = clips_in(batch for rank in (0, 1) for batch in loader.sample(rank, 2, most))
        assert len(set(clips)) == len(clips) == rows


def test_a_read_that_fails_is_not_cached_as_a_missing_clip(corpus, tmp_path):
    (corpus / "en/clips/0.wav").unlink()
    (corpus / "en/clips/0.wav").symlink_to("0.wav")
    with pytest.raises(OSError, match="symbolic links"):
        extract(corpus, tmp_path / "cache")


def test_a_changed_clip_is_extracted_again(corpus, tmp_path):
    extract(corpus, tmp_path / "cache")
    soundfile.write(corpus / "en/clips/0.wav", tones([1]), 16_000)
    _, clips = extract(corpus, tmp_path / "cache")
    assert len(clips.read([0])[0]) == 18


def test_removing_a_clip_changes_one_shard(tmp_path):
    names = [f"{number}.mp3" for number in range(5000)]

    def table(clips):
        return pa.table({"clip": clips, "file": clips, "part": [""] * len(clips)})

    before, after = ({s.folder for s in shards(tmp_path, table(clips), True)} for clips in (names, names[1:]))
    assert len(before) > 5
    assert len(after - before) == 1
