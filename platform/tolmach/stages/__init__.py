"""The steps that recipes are made of. Each finds its result in the cache, or computes it there."""
