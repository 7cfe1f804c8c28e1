"""Scores, and the checks that say how far to trust them."""
