"""The population game: its settings, its theory, and the engine that calls its kernels."""
