"""The data types of an experiment's results. They do not depend on the registry of domains."""
