"""Loading, hashing and calling user-defined Python functions reproducibly."""
