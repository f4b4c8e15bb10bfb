"""Low-level support for kernels: compilation, caching, SIMD vectors and random sampling."""
