"""Readers for re-identification data sets, in the layouts in which they are distributed."""
