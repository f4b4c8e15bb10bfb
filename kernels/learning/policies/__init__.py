"""Policies: stages that compute the actions of one block and step from its observations."""
