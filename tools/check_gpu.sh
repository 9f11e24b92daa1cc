#!/usr/bin/env bash
# Runs the device tests on CUDA, then the benchmarks, and writes their figures to a folder.
# It needs pytest and hypothesis beside the package, and neither data nor a network.
# Usage: check_gpu.sh [FOLDER]
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python}
out=${1:-work_dirs/gpu}
"$python" -c "import sys, torch; torch.cuda.is_available() or sys.exit('error: torch sees no GPU')"
mkdir -p "$out"
status=0

MMVG_TEST_GPU=1 "$python" -m pytest "$project/tests/test_devices.py" | tee "$out/tests.txt" || status=1

# The limits add up to 7 minutes, so that one slow part costs only its own figures.
measure() {
    timeout "$2" "$python" "$project/tools/benchmark.py" --json --repeats 2 "${@:3}" |
        tee "$out/$1.json" || status=1
}
measure charades 120 --parts train test full-batch loading
measure activitynet 120 --shape activitynet --parts train test full-batch loading
measure tacos 60 --shape tacos
measure charades_tiled 60 --cfg-options model.head.context_path=tiled
measure charades_amp 60 --amp
exit $status
