"""What one process does: fit a model, or translate with one. Nothing here knows of Ray."""
