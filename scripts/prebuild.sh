#!/usr/bin/env bash
# Builds the addon into native/prebuilds for one major version of Node, so that it loads on any x64
# Linux with glibc 2.28 or later, as Node's own binaries do. It replaces native/build.
#
#   scripts/prebuild.sh NODE_MAJOR
set -euo pipefail
cd "$(dirname "$0")/.."

node=$(scripts/toolchain.sh "nodejs=$1")
compiler=$(scripts/toolchain.sh gxx_linux-64=13 sysroot_linux-64=2.28 patchelf)
tool=$compiler/bin/x86_64-conda-linux-gnu

# Systems with glibc 2.28 have a libstdc++ older than this compiler's, so the addon has a private copy.
LDFLAGS='-static-libstdc++ -Wl,--exclude-libs,ALL -Wl,-Bsymbolic -Wl,--gc-sections' \
  CC=$tool-gcc CXX=$tool-g++ JOBS=max npm_config_nodedir=$node npm_config_loglevel=warn \
  node_modules/.bin/prebuildify --cwd native --name memlane --no-napi --tag-libc \
  --target "$("$node/bin/node" --version)" --strip --strip-bin "$tool-strip"

# conda-forge's compiler adds its own folder to the search path of all that it links.
"$compiler/bin/patchelf" --remove-rpath native/prebuilds/linux-x64/*.node
