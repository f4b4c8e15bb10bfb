"""The critic: learned credit assignment for any G, from local observations, actions and G.

A rover's predicted contribution to G at a step is a tile coding of its cumulative displacement plus
a linear model of its observation and action. docs/rewards.md describes the method.
"""
