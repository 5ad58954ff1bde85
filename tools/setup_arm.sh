#!/bin/sh
# Makes LiteRT for 64-bit Arm run under qemu: its wheel in .venv/arm64, and in .venv/arm64-root the
# folder for qemu's -L. Needs the .venv and the Debian packages that `tools/setup.sh test` installs.
set -eu
cd "$(dirname "$0")/.."

if [ ! -f .venv/arm64/ai_edge_litert/libLiteRt.so ]; then
  echo "Installing LiteRT for 64-bit Arm in .venv/arm64"
  .venv/bin/python -m pip install --disable-pip-version-check --no-deps -q --target .venv/arm64 \
    --only-binary :all: --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 \
    "$(grep -o '^ai-edge-litert==[0-9.]*' requirements/runtimes.txt)"
fi

# qemu would show this machine's /proc/cpuinfo, on which the library crashes.
root=.venv/arm64-root
mkdir -p $root/proc
ln -sfn /usr/aarch64-linux-gnu/lib $root/lib
for processor in $(seq 0 $(($(getconf _NPROCESSORS_CONF) - 1))); do
  cat <<END
processor	: $processor
Features	: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer	: 0x41
CPU architecture: 8
CPU variant	: 0x4
CPU part	: 0xd0b
CPU revision	: 1

END
done >$root/proc/cpuinfo
