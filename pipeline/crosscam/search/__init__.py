"""Person search over the archive: the vector index, ranking and query images."""
