#!/usr/bin/env bash
# Checks the Python code with ruff and mypy, and that pip installs the package with no network.
#
#   scripts/python-lint.sh [ruff] [mypy] [pip]
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$(scripts/python-tools.sh)
config=packages/python/pyproject.toml
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONDONTWRITEBYTECODE=1 RUFF_NO_CACHE=true

check_ruff() {
  local folders=(packages/python examples bench scripts tests)
  "$tools/ruff" check --quiet --config "$config" "${folders[@]}"
  "$tools/ruff" format --quiet --diff --config "$config" --exclude '*.api.md' "${folders[@]}"
}

check_mypy() {
  MYPYPATH=packages/python/src "$tools/mypy" --config-file "$config" --cache-dir "$scratch/mypy" \
    packages/python/src examples/*/*.py scripts/docs/*.py
}

check_pip() {
  "$tools/python" -m pip install --quiet --no-index --no-build-isolation --root-user-action ignore \
    --target "$scratch/site" ./packages/python
  test -f "$scratch/site/memlane/py.typed"
  cmp native/kernels/transfer.ptx "$scratch/site/memlane/_transfers/transfer.ptx"
  PYTHONPATH=$scratch/site "$tools/python" -c 'import memlane; memlane.allocate(1, type="host")'
}

[ $# -gt 0 ] || set -- ruff mypy pip
for check; do "check_$check"; done
