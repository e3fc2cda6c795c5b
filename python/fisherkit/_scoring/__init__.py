"""Scorers, trial scoring and nearest-neighbor search on embeddings."""
