#!/bin/bash
# One W&B agent for each task of an array. The nodes must reach the W&B server.
#
#   wandb sweep configs/sweeps/references.yaml
#   sbatch --array=1-9 experiments/cluster/agents.sbatch ENTITY/PROJECT/SWEEP_ID
#SBATCH --job-name=treated-agent
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=2

exec wandb agent --count 1 "$1"
