"""The output formats of a run: MOTChallenge files and a rendered video."""
