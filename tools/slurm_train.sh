#!/usr/bin/env bash
# From the project's folder: sbatch --nodes 2 --gpus-per-node 4 tools/slurm_train.sh CONFIG [options]
# A job that Slurm kills and requeues goes on from its last checkpoint.
#SBATCH --job-name=mmvg_curri
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: sbatch $0 CONFIG [train.py's options]" >&2; exit 2; }
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR NNODES=$SLURM_JOB_NUM_NODES PORT=${PORT:-$((20000 + SLURM_JOB_ID % 10000))}
# Not beside $0: sbatch runs a copy of this file.
srun bash tools/dist_train.sh "$1" "${PROCESSES:-${SLURM_GPUS_ON_NODE:-1}}" --resume auto "${@:2}"
