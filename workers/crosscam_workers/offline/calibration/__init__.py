"""Calibrating the models on a site's own footage, without labels."""
