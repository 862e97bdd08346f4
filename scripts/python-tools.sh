#!/usr/bin/env bash
# Prints the folder that holds Python with NumPy, safetensors, gevent, eventlet, ruff, mypy and pip,
# and installs them there on first use. The package itself needs none of them.
set -euo pipefail
tools=$("$(dirname "$0")/toolchain.sh" python=3.12 numpy safetensors gevent eventlet ruff mypy pip flit-core)
echo "$tools/bin"
