"""The rover domain. An axis called `lane` is a vector of teams, and `block` counts those."""
