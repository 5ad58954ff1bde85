"""What the benchmark needs of a model, in either format."""

from abc import ABC, abstractmethod
from pathlib import Path

from bench.op import Array, Op, Tensor, Values

ROOT = Path(__file__).resolve().parents[1]
Samples = list[list[Array]]


class Network(ABC):
    content: bytes
    op_count: int
    inputs: list[Tensor]
    outputs: list[Tensor]
    decoders: dict[int, int]  # the ops that only unpack weights, by the tensor that each makes

    def is_output(self, tensor: Tensor) -> bool:
        return any(port.index == tensor.index for port in self.outputs)

    @abstractmethod
    def single_output_ops(self) -> list[Op]: ...

    @abstractmethod
    def readers(self, tensor: int) -> list[int]: ...

    @abstractmethod
    def key(self, tensor: int) -> str:
        """Its name in a dump."""

    @abstractmethod
    def is_dumped(self, tensor: int) -> bool: ...

    @abstractmethod
    def excerpt(self, first: int, last: int) -> "Network":
        """These ops as a model of their own. Tensors keep their names."""

    @abstractmethod
    def values_at(self, first: int, ports: list[Tensor], samples: Samples) -> Samples:
        """What the inputs of an excerpt from op `first` on hold in the whole model."""

    @abstractmethod
    def run(
        self, samples: Samples, plan_path: Path | None = None, keeps_all: bool = True
    ) -> list[Values]:
        """Each run's tensors, or only its ends."""

    @abstractmethod
    def backend(self, plan_path: Path) -> str:
        """What opblame calls the runtime that follows this plan."""
