"""Allocating, reading, migrating, validating and writing traces. No other package uses HDF5."""
