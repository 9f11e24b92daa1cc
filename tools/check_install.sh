#!/usr/bin/env bash
# Installs the committed project in two fresh environments outside the checkout, and runs the
# toy job in each: from a wheel with MMAction2 absent, as on macOS, and from git.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export MMVG_CACHE=$folder/cache

for source in wheel git; do
    "${PYTHON:-python3}" -m venv $source
    pip="$source/bin/pip -q"
    $pip install --no-compile "${TORCH:-torch==2.13.0}"
    if [ $source = wheel ]; then
        $pip wheel --no-deps --wheel-dir dist "git+file://$project"
        $pip install --no-compile dist/*.whl
        $pip uninstall -y mmaction2 decord
    else
        $pip install --no-compile "git+file://$project"
    fi
    command=$source/bin/mmvg-curri
    $command train curri_na/2dtan_toy --work-dir $source/run | tail -n 1
    $command test curri_na/2dtan_toy $source/run/best.pth --split ood --dump $source/ood.jsonl >/dev/null
    $command score $source/ood.jsonl cache/toy-v1/ood.jsonl | tail -n 1
    $command audit curri_na/2dtan_toy --out $source/report.html
    echo "installed from $source: ok"
done
