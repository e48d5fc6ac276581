"""From observations to identities."""
