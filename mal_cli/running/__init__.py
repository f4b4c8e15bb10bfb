"""Running experiments: jobs, worker pools, and the loop that schedules the jobs on a pool."""
