"""An `exec:` runner for tests: the real Python runner, with a hook on each run's outputs.

Tests use it through runners.tampering(). The hook is `tamper(run)`; it changes `run.outputs` in
place, and may also die or hang. It gets a Run.
"""

import dataclasses
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "runner"))

import opblame_runner


@dataclasses.dataclass
class Run:
    model: object  # the schema's ModelT of what was loaded, which opblame may have cut or rewritten
    graph: object  # the SubGraphT that runs
    inputs: list
    outputs: list  # writable arrays, in the graph's order
    number: int  # 0 for the first run of this build
    memory: dict  # the hook's own, kept from run to run

    def source(self, position):
        """The name of the tensor that an output shows, looking through opblame's copy of it."""
        name = self.graph.tensors[self.graph.outputs[position]].name.decode()
        copy = re.fullmatch(r"opblame_\d+_copy_of_t(\d+)", name)
        return self.graph.tensors[int(copy[1])].name.decode() if copy else name

    def showing(self, name):
        """The outputs that show this tensor of the user's model; none if it is not captured."""
        return [array for index, array in enumerate(self.outputs) if self.source(index) == name]


def serve(tamper, backend="litert:ref", loaded=None):
    """`loaded` replaces fields of the `loaded` message."""
    import numpy as np
    from ai_edge_litert.schema_py_generated import ModelT

    name, _, variant = backend.partition(":")

    class Tampered(opblame_runner.find_driver("tflm" if name == "tflm" else "interpreter")):
        def load(self, request):
            request.variant = variant
            self.model = ModelT.InitFromPackedBuf(request.model)
            self.graph = self.model.subgraphs[request.graph]
            self.runs, self.memory = 0, {}
            return list({**dict(super().load(request)), **(loaded or {})}.items())

        def run(self, inputs, stopwatch):
            outputs = [np.array(array) for array in super().run(inputs, stopwatch)]
            run = Run(self.model, self.graph, inputs, outputs, self.runs, self.memory)
            self.runs += 1
            tamper(run)
            return run.outputs

    opblame_runner.serve(opblame_runner.claim_stdout(), Tampered)
