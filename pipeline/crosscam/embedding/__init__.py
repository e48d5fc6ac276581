"""Crop sampling and appearance embeddings."""
