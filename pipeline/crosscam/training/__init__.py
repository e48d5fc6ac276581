"""Training of the pose network and the embedder."""
