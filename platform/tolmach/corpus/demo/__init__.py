"""The built-in demo corpus: synthetic speech, composed from a bank of single words."""
