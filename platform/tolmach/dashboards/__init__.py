"""The report: one page of what MLflow cannot draw, made from the files that runs attach there."""
