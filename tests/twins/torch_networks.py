"""Modules for the tests of --ref torch:. As a program, it exports them into a folder."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def seeded(module):
    generator = torch.Generator().manual_seed(1)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            values = torch.randn(tensor.shape, generator=generator)
            fan_in = tensor[0].numel() if tensor.dim() > 1 else 4
            is_positive = name.endswith("running_var") or (tensor.dim() == 1 and "weight" in name)
            tensor.copy_(0.3 + values.abs() / 2 if is_positive else values / fan_in**0.5)
    return module


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(16), nn.LayerNorm(16)
        self.qkv, self.mix = nn.Linear(16, 48), nn.Linear(16, 16)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Dropout(), nn.Linear(32, 16))

    def forward(self, x, *, mask):
        q, k, v = self.qkv(self.norm1(x)).reshape(1, 8, 3, 2, 8).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(-1, -2) / 8**0.5).masked_fill(mask, float("-inf"))
        x = x + self.mix((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x)), scores


class Transformer(nn.Module):
    """Calls one block twice, and takes and gives its tensors by name."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.block = Block()
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.head = nn.Linear(16, 5)
        self.register_buffer("future", torch.ones(8, 8).triu(1).bool())

    def forward(self, tokens, unused=None, style=None):
        x = self.embedding(tokens) + style
        for _ in range(2):
            x, _ = self.block(x, mask=self.future)
        x = self.encoder(x)
        return {"logits": self.head(x.mean(1)), "states": [x]}


class Convolutional(nn.Module):
    """Works in place, and has steps that are not modules."""

    def __init__(self):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(3, 6, 3, 2, 1, bias=False), nn.BatchNorm2d(6)
        self.conv2, self.norm2 = nn.Conv2d(6, 6, 3, 1, 1, bias=False), nn.BatchNorm2d(6)
        self.relu = nn.ReLU(inplace=True)
        self.conv3 = nn.Conv2d(6, 4, 1)

    def forward(self, image):
        x = self.relu(self.norm1(self.conv1(image)))
        y = self.norm2(self.conv2(x))
        y += x
        y = functional.interpolate(self.relu(y), scale_factor=2, mode="bilinear")
        return self.conv3(y)


def transformer():
    return seeded(Transformer())


def convolutional():
    print("building the network")
    return seeded(Convolutional())


def in_inference_mode():
    module = seeded(Convolutional())
    module.forward = torch.inference_mode()(module.forward)
    return module


def resnet():
    import timm

    folder = Path(__file__).parent
    return timm.create_model("resnet18.a1_in1k", checkpoint_path=folder / "resnet.safetensors")


def export(folder):
    def to_onnx(module, name, args, **options):
        torch.onnx.export(module.eval(), args, folder / name, dynamo=False, **options)

    tokens, style = torch.arange(8)[None] * 5, torch.linspace(-1, 1, 128).reshape(1, 8, 16)
    np.savez(folder / "text.npz", tokens=tokens.numpy(), style=style.numpy())
    names = {"input_names": ["tokens", "style"], "output_names": ["logits", "states"]}
    to_onnx(transformer(), "transformer.onnx", (tokens, None, style), opset_version=20, **names)
    to_onnx(resnet(), "resnet.onnx", (torch.zeros(1, 3, 64, 64),))
    weights = {name: value.tolist() for name, value in convolutional().state_dict().items()}
    (folder / "convolutional.json").write_text(json.dumps(weights))


if __name__ == "__main__":
    export(Path(sys.argv[1]))
