"""Training objectives. Each draws a batch and returns its loss."""
