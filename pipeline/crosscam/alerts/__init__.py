"""The rule engine that raises alerts."""
