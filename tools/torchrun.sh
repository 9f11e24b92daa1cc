#!/usr/bin/env bash
# What the other launch scripts share: torchrun.sh PROCESSES COMMAND ARGUMENTS...
set -euo pipefail
exec "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-${SLURM_NODEID:-0}}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    --nproc-per-node "$1" -m -- mmvg_curri "$2" --launcher pytorch "${@:3}"
