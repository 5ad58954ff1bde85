#!/bin/sh
# Installs PyTorch, timm and the ONNX exporters in .venv/torch, for the tests of --ref torch:.
# PyTorch is conda-forge's CPU build: PyPI's needs gigabytes of CUDA libraries.
set -eu
cd "$(dirname "$0")/.."

folder=$PWD/.venv/torch
cmp -s requirements/torch.txt "$folder/installed.txt" && exit 0
if ! command -v micromamba >/dev/null; then
  echo "micromamba is not installed, so the tests that need PyTorch will be skipped"
  exit 0
fi

echo "Installing PyTorch in .venv/torch"
rm -rf "$folder"
micromamba create -q -y -p "$folder" --override-channels -c conda-forge \
  python=3.14 pytorch-cpu=2.10.0 'torchvision=0.25.0=cpu*' numpy pip
"$folder/bin/python" -m pip install --disable-pip-version-check --root-user-action ignore -q \
  -r requirements/torch.txt
cp requirements/torch.txt "$folder/installed.txt"
