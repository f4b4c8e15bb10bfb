"""Kernels of the population game."""
