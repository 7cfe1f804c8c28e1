"""Models that others have trained, on Transformers: an optional extra."""
