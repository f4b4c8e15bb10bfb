"""Numba kernels, which write their results to preallocated arrays. Installed as `mal_kernels`."""
