"""The terms of the scorer. Each gives one kind of evidence, in log-odds."""
