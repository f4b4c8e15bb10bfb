"""Run a sweep on Dask workers started by Slurm: python dask_slurm.py grid.toml

Requires dask-jobqueue, and the same version of mal on the workers, but no shared filesystem.
"""

import subprocess
import sys

from dask_jobqueue import SLURMCluster

with SLURMCluster(cores=8, processes=1, memory="8GB", walltime="01:00:00") as cluster:
    cluster.scale(jobs=4)
    command = ["mal", "sweep", "rovers", "--scheduler", cluster.scheduler_address]
    sys.exit(subprocess.call([*command, "--config", *sys.argv[1:]]))
