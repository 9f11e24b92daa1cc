#!/usr/bin/env bash
# One process a GPU, or gloo processes where there is none.
# For several machines set NNODES, NODE_RANK and MASTER_ADDR. PORT defaults to 29500.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [train.py's options]" >&2; exit 2; }
exec bash "$(dirname "$0")/torchrun.sh" "$2" train "$1" "${@:3}"
