#!/bin/sh
# Installs what one job needs and lacks: Debian packages, then pinned wheels in .venv.
set -eu
cd "$(dirname "$0")/.."

packages="gcc libc6-dev cmake ninja-build pkgconf libjansson-dev libzip-dev libstb-dev"
packages="$packages libprotobuf-c-dev protobuf-c-compiler libonnx-dev libssl-dev"
arm_packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-arm-linux-gnueabihf libc6-dev-armhf-cross"
device_packages="libstdc++6-arm64-cross qemu-user openssh-client openssh-server adb"
page_packages="chromium fonts-dejavu-core"
shell_packages="zsh fish groff-base"
check_packages="libcmocka-dev libclang-rt-14-dev g++"
wheels=
case "${1:-}" in
  build) ;;
  arm) packages="$packages $arm_packages" ;;
  demo) wheels=requirements/runtimes.txt ;;
  bench) wheels=requirements/bench.txt ;;
  wheel) wheels=requirements/wheel.txt ;;
  test)
    wheels=requirements/test.txt
    packages="$packages $check_packages $arm_packages $device_packages $page_packages $shell_packages"
    ;;
  fuzz) wheels=requirements/test.txt packages="$packages $check_packages clang" ;;
  lint) wheels=requirements/lint.txt packages="$packages $check_packages clang-format clang-tidy" ;;
  *) echo "usage: $0 build|arm|demo|bench|wheel|test|fuzz|lint" >&2; exit 2 ;;
esac

python=${PYTHON:-python3}
has_venv() { .venv/bin/python -m pip --version >/dev/null 2>&1; }
if [ -n "$wheels" ] && ! has_venv && ! "$python" -c 'import ensurepip' 2>/dev/null; then
  packages="$packages python3-venv"
fi

if command -v dpkg-query >/dev/null; then
  missing=
  for package in $packages; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing="$missing $package"
  done
  if [ -n "$missing" ]; then
    echo "Installing Debian packages:$missing"
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    if ! { $sudo apt-get update -qq &&
      $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing; }; then
      echo "That failed. As root, run: apt-get install$missing" >&2
      exit 1
    fi
  fi
else
  echo "This is not Debian. If the build fails, install your system's: $packages"
fi

[ -n "$wheels" ] || exit 0
if ! has_venv; then
  echo "Creating the virtual environment .venv"
  "$python" -m venv .venv
fi
pip_install() { .venv/bin/python -m pip install --disable-pip-version-check --no-deps -q "$@"; }
if ! pip_install --no-index -r "$wheels" >/dev/null 2>&1; then
  echo "Installing the wheels of $wheels in .venv"
  pip_install -r "$wheels"
fi

# An older ONNX Runtime, whose defects the tests find.
if [ "$1" = test ] && [ ! -d .venv/ort120/onnxruntime ]; then
  echo "Installing ONNX Runtime 1.20 in .venv/ort120"
  pip_install --target .venv/ort120 onnxruntime==1.20.1
fi

# The neighbouring tools whose files the tests exchange. They pin other versions than .venv's.
if [ "$1" = test ] && [ ! -d .venv/neighbours/polygraphy ]; then
  echo "Installing Polygraphy and Model Explorer in .venv/neighbours"
  pip_install --no-compile --target .venv/neighbours -r requirements/neighbours.txt
fi
