"""Reading corpora into the manifest."""
