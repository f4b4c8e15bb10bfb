"""Analysis of traces: statistics, comparisons, parameter sweeps, tuning and claim tests."""
