#!/bin/sh
# Makes litert:gpu work without a GPU: unless a Vulkan driver already serves LiteRT, installs Mesa's
# software one from conda-forge (Debian 12's is too old). Needs the .venv that `make demo` creates.
set -eu
cd "$(dirname "$0")/.."
prefix="$(realpath .venv)/lavapipe"

if [ ! -f "$prefix/env.sh" ]; then
  if .venv/bin/python tools/gpu_probe.py >/dev/null 2>&1; then
    exit 0
  fi
  if ! command -v micromamba >/dev/null; then
    echo "No Vulkan driver works with LiteRT, and there is no micromamba to install one:" \
      "the GPU tests will skip." >&2
    exit 0
  fi
  echo "Installing a software Vulkan driver in .venv/lavapipe"
  if ! micromamba create -q -y -p "$prefix" --override-channels -c conda-forge \
    mesa-lavapipe libvulkan-loader; then
    echo "That failed: the GPU tests will skip." >&2
    exit 0
  fi
  # The loader gets a folder of its own, so that conda's other libraries shadow nothing.
  mkdir -p "$prefix/loader" "$prefix/run"
  ln -sf ../lib/libvulkan.so.1 "$prefix/loader/"
  cat >"$prefix/env.sh" <<END
export VK_ICD_FILENAMES="$(echo "$prefix"/share/vulkan/icd.d/lvp_icd.*.json)"
export LD_LIBRARY_PATH="$prefix/loader\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
export XDG_RUNTIME_DIR="\${XDG_RUNTIME_DIR:-$prefix/run}"
END
fi
echo "For litert:gpu on the software driver: . .venv/lavapipe/env.sh"
