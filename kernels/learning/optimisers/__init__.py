"""Optimisers: one stage generates policies (ask), and another learns from their fitness (tell)."""
