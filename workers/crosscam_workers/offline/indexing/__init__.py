"""Adding recordings and image directories to the archive directly, without the observation stream."""
