"""Kernels of the policies, optimisers and rewards that work in any environment."""
