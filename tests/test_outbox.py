from tolmach.tracking import outbox


def test_a_record_that_is_never_taken_blocks_no_other_and_none_is_lost_while_the_store_is_away(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0.01)
    store = tmp_path / "store"
    box = outbox.Outbox(store.stat)
    for name in ("first", "no/such/folder", "last"):
        box.put((store / name).touch)
    assert "first" in str(box.drain(0.1))
    store.mkdir()
    assert "no/such/folder" in str(box.drain(5))
    assert {path.name for path in store.iterdir()} == {"first", "last"}
