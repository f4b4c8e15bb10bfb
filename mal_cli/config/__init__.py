"""Experiment settings: their declaration, validation and serialisation, and method registries."""
