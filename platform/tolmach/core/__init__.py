"""The mathematics: features, model, search, sampling and the training step, on torch and numpy alone."""
