#!/usr/bin/env bash
#SBATCH --array=0-3
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append
# sbatch slurm.sh grid.toml
# Each task runs one of SHARDS shards. For eight: SHARDS=8 sbatch --array=0-7 slurm.sh grid.toml
#
# A task writes a checkpoint when it is preempted, and a minute before its time limit. Slurm requeues
# only preempted tasks. To resume a task that timed out, resubmit it with the same SHARDS:
#   sbatch --array=2 slurm.sh grid.toml
# When all tasks have finished: mal compare runs
exec mal sweep rovers --config "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-4}"
