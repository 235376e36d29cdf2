#!/bin/bash
# A whole sweep in one job, with no W&B server:
#
#   sbatch experiments/cluster/sweep.sbatch references [key=value ...]
#
# If the job is requeued or submitted again, its finished stages come from the cache.
#SBATCH --job-name=treated-sweep
#SBATCH --time=24:00:00
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append

exec treated sweep "$1" "attack.workers=$SLURM_CPUS_PER_TASK" "${@:2}"
