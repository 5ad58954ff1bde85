"""Two files of one network: edits that a bad export would make, and what the report says."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.program import assert_sound


class Export:
    """An ONNX file to edit. Nodes are picked by a part of their name."""

    def __init__(self, path):
        self.model = onnx.load(path)
        del self.model.graph.value_info[:]

    def index(self, name):
        (index,) = (i for i, node in enumerate(self.model.graph.node) if node.name.endswith(name))
        return index

    def node(self, name):
        return self.model.graph.node[self.index(name)]

    def set(self, name, **attributes):
        node = self.node(name)
        kept = [attribute for attribute in node.attribute if attribute.name not in attributes]
        del node.attribute[:]
        node.attribute.extend(kept + [helper.make_attribute(*item) for item in attributes.items()])

    def change_operand(self, name, position, change):
        wanted = self.node(name).input[position]
        (tensor,) = (tensor for tensor in self.model.graph.initializer if tensor.name == wanted)
        values = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(values), values.dtype), wanted))

    def remove(self, name):
        node = self.node(name)
        for other in self.model.graph.node:
            other.input[:] = [node.input[0] if x == node.output[0] else x for x in other.input]
            if node.output[0] in [output.name for output in self.model.graph.output]:
                other.output[:] = [
                    node.output[0] if x == node.input[0] else x for x in other.output
                ]
        self.model.graph.node.remove(node)

    def save(self, path):
        onnx.save(self.model, path)
        return path


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] == "fault"]


def partings(report):
    """(op, the twin's layer, cause) for each fault, none of which may be a runtime's."""
    assert report["verdict"] == "fault", report["summary"]
    return [(f["op_index"], f["twin_layer"], f["cause"]) for f in faults(report)]


def assert_one_network(report):
    assert_sound(report)
    twin = report["twin"]
    assert all(output["twin"] for output in twin["outputs"])
    assert not [op for op in twin["ops"] if op["status"] in ("unaligned", "differs")]
