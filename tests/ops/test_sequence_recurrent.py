"""RNN, SVDF and LSTM against real kernels. Several samples run in turn, so states are not zero."""

from dataclasses import dataclass

import numpy as np
import pytest
from support.op_cases import LITERT, Case, Operand, check, constant, output, pick, seeded
from support.program import RUNTIMES

SAMPLES = 3
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
GATES = range(4)
INPUT_GATE, CELL_GATE = 0, 2


class Samples(Operand):
    """An input with one value per sample."""

    @property
    def shape(self):
        return self.values.shape[1:]


@dataclass
class State:
    shape: tuple
    dtype: str = "float32"
    scale: float | None = None
    zero_point: int = 0

    def __call__(self, graph):
        return graph.tensor(self.shape, self.dtype, self.scale, self.zero_point, isVariable=True)


@dataclass
class IntegerLstm(Case):
    intermediates: tuple = ()  # a scale and zero point for each gate's sum, and the hidden value

    def add_to(self, graph, feeds):
        outputs = super().add_to(graph, feeds)
        graph.table.operators[-1].intermediates = [
            graph.tensor([0], "int8" if i == 4 else "int16", *quant)
            for i, quant in enumerate(self.intermediates)
        ]
        return outputs


def sizes(rng, *limits):
    return [int(rng.integers(1, limit + 1)) for limit in limits]


def chance(rng, probability=0.5):
    return bool(rng.random() < probability)


def float_samples(rng, shape):
    return Samples(rng.normal(0, 1, (SAMPLES, *shape)).astype("float32"))


def integer_samples(rng, shape, dtype="int8"):
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max + 1, (SAMPLES, *shape)).astype(dtype)
    zero_point = int(rng.integers(-60, 60)) if dtype == "int8" else 0
    return Samples(values, rng.uniform(1, 3) / limits.max, zero_point)


def weights(rng, shape, dtype="float32", gain=1.0):
    """Random weights that keep a sum over their last axis near `gain`."""
    reals = rng.normal(0, gain / np.sqrt(shape[1] if len(shape) > 1 else 4), shape)
    if dtype == "float32":
        return constant(reals, dtype)
    scale = float(np.abs(reals).max() / np.iinfo(dtype).max)
    return constant(np.round(reals / scale), dtype, scale=scale)


def integer_bias(rng, count, scale, dtype="int32"):
    reals = rng.normal(0, 0.5, count)
    return constant(np.clip(np.round(reals / scale), -(2**30), 2**30), dtype, scale=scale)


def float_or_hybrid(rng):
    """The weights' type, and the option that goes with it."""
    dtype = pick(rng, ["float32", "int8"])
    return dtype, {"asymmetricQuantizeInputs": dtype == "int8" and chance(rng)}


def sequence_shape(rng, time_major=None):
    """The leading axes, the batch size, and the option that relates them."""
    batches, steps = sizes(rng, 3, 12)
    time_major = chance(rng) if time_major is None else time_major
    return (steps, batches) if time_major else (batches, steps), batches, {"timeMajor": time_major}


def rnn_operands(rng, batches, width, units, dtype):
    return [
        weights(rng, (units, width), dtype),
        weights(rng, (units, units), dtype, gain=0.7),
        weights(rng, (units,)),
        State((batches, units)),
    ]


def rnn(rng):
    batches, width, units = sizes(rng, 3, 20, 20)
    dtype, fields = float_or_hybrid(rng)
    fields["fusedActivationFunction"] = pick(rng, [NONE, RELU, RELU_N1_TO_1, RELU6, TANH])
    inputs = [
        float_samples(rng, (batches, width)),
        *rnn_operands(rng, batches, width, units, dtype),
    ]
    return Case("RNN", inputs, [output((batches, units), "float32")], "RNNOptions", fields, LITERT)


def sequence_rnn(rng):
    lead, batches, layout = sequence_shape(rng)
    width, units = sizes(rng, 20, 20)
    dtype, fields = float_or_hybrid(rng)
    fields |= layout | {"fusedActivationFunction": pick(rng, [RELU, RELU6, TANH])}
    inputs = [float_samples(rng, (*lead, width)), *rnn_operands(rng, batches, width, units, dtype)]
    outputs = [output((*lead, units), "float32")]
    return Case(
        "UNIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, "SequenceRNNOptions", fields, LITERT
    )


def both_ways(merges, lead, widths, fields):
    """The outputs of a bidirectional op, merged or not."""
    fields["mergeOutputs"] = merges
    widths = [sum(widths)] if merges else widths
    return [output((*lead, width), "float32") for width in widths]


def bidirectional_rnn(rng, form=None):
    # LiteRT has defects in the other forms: see test_sequence_faults.py.
    dtype, time_major, aux = form or pick(
        rng,
        [(dtype, False, aux) for dtype in ["float32", "int8"] for aux in ["absent", "weighted"]]
        + [("float32", True, aux) for aux in ["absent", "weighted", "backward input"]],
    )
    lead, batches, fields = sequence_shape(rng, time_major)
    width, *units = sizes(rng, 12, 12, 12)
    fields |= {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": chance(rng)}
    inputs = [float_samples(rng, (*lead, width))]
    for count in units:
        inputs += rnn_operands(rng, batches, width, count, dtype)
    inputs.append(None if aux == "absent" else float_samples(rng, (*lead, width)))
    inputs += [
        weights(rng, (count, width), dtype) if aux == "weighted" else None for count in units
    ]
    outputs = both_ways(chance(rng), lead, units, fields)
    options = "BidirectionalSequenceRNNOptions"
    return Case("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, options, fields, LITERT)


def float_svdf(rng):
    batches, width, units, rank, memory = sizes(rng, 3, 20, 8, 3, 6)
    dtype, fields = float_or_hybrid(rng)
    fields |= {"rank": rank, "fusedActivationFunction": pick(rng, [NONE, RELU, RELU6, TANH])}
    inputs = [
        float_samples(rng, (batches, width)),
        weights(rng, (units * rank, width), dtype),
        weights(rng, (units * rank, memory), dtype),
        weights(rng, (units,)),
        State((batches, units * rank * memory)),
    ]
    runtimes = RUNTIMES if dtype == "float32" else LITERT
    outputs = [output((batches, units), "float32")]
    return Case("SVDF", inputs, outputs, "SVDFOptions", fields, runtimes)


def integer_svdf(rng, output_zero=-128):
    batches, width, units, rank, memory = sizes(rng, 3, 20, 8, 3, 6)
    dtype = pick(rng, ["int16", "int16", "int8"])
    x = integer_samples(rng, (batches, width))
    state_scale = rng.uniform(20, 40) / np.iinfo(dtype).max if dtype == "int16" else 0.07
    state_zero = int(rng.integers(-9, 9)) if dtype == "int8" else 0
    by_age = weights(rng, (units * rank, memory), dtype)
    inputs = [
        x,
        weights(rng, (units * rank, width), "int8"),
        by_age,
        integer_bias(rng, units, state_scale * by_age.scale),
        State((batches, units * rank * memory), dtype, state_scale, state_zero),
    ]
    outputs = [output((batches, units), "int8", rng.uniform(0.01, 0.03), output_zero)]
    fields = {"rank": rank, "fusedActivationFunction": RELU}
    runtimes = RUNTIMES if dtype == "int16" else ["tflm"]
    return Case("SVDF", inputs, outputs, "SVDFOptions", fields, runtimes)


@dataclass
class Features:
    coupled: bool = False
    peephole: bool = False
    projection: bool = False
    norm: bool = False

    @classmethod
    def random(cls, rng):
        return cls() if chance(rng, 0.35) else cls(*(chance(rng) for _ in GATES))

    def per_gate(self, make, is_present=True):
        absent = [INPUT_GATE] if self.coupled else []
        return [make(gate) if is_present and gate not in absent else None for gate in GATES]

    def peepholes(self, make):
        return [p for gate, p in enumerate(self.per_gate(make, self.peephole)) if gate != CELL_GATE]


def lstm_weights(rng, has, width, cells, outputs, dtype):
    """Operands 1 to 17 of a float or hybrid LSTM."""
    return [
        *has.per_gate(lambda _: weights(rng, (cells, width), dtype)),
        *has.per_gate(lambda _: weights(rng, (cells, outputs), dtype)),
        *has.peepholes(lambda _: weights(rng, (cells,), dtype)),
        *has.per_gate(lambda _: weights(rng, (cells,))),
        weights(rng, (outputs, cells), dtype) if has.projection else None,
        weights(rng, (outputs,)) if has.projection and chance(rng) else None,
    ]


def lstm_sizes(rng, has):
    """The input's width, the cells and the outputs. Normalising a few cells is ill-conditioned."""
    width, cells, outputs = sizes(rng, 12, 24, 12)
    cells += 7 * has.norm
    # LiteRT's float projection overruns its scratch space with more outputs than cells.
    return width, cells, min(outputs, cells) if has.projection else cells


def lstm_fields(rng):
    clips = {"cellClip": pick(rng, [0, 0.7, 10]), "projClip": pick(rng, [0, 0.4])}
    return clips | {"fusedActivationFunction": TANH}


def lstm_case(rng, is_sequence):
    """The op, its options' table and fields, its input's leading axes and its batch size."""
    if not is_sequence:
        (batches,) = sizes(rng, 3)
        return "LSTM", "LSTMOptions", lstm_fields(rng), (batches,), batches
    lead, batches, layout = sequence_shape(rng)
    op, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    return op, options, lstm_fields(rng) | layout, lead, batches


def float_lstm(rng):
    has, is_sequence = Features.random(rng), chance(rng, 0.7)
    op, options, fields, lead, batches = lstm_case(rng, is_sequence)
    width, cells, outputs = lstm_sizes(rng, has)
    dtype, hybrid = float_or_hybrid(rng)
    on_tflm = is_sequence and has == Features() and dtype == "float32"
    if not on_tflm and chance(rng, 0.2):
        fields["fusedActivationFunction"] = RELU6
    inputs = [
        float_samples(rng, (*lead, width)),
        *lstm_weights(rng, has, width, cells, outputs, dtype),
        State((batches, outputs)),
        State((batches, cells)),
        *has.per_gate(lambda _: weights(rng, (cells,)), has.norm),
    ]
    results = [output((*lead, outputs), "float32")]
    return Case(op, inputs, results, options, fields | hybrid, RUNTIMES if on_tflm else LITERT)


def long_lstm(rng):
    """Hundreds of steps, with a forget gate near 1, so that errors have time to build up."""
    dtype, fields = float_or_hybrid(rng)
    steps, width, cells = 400, 8, 16
    operands = lstm_weights(rng, Features(), width, cells, cells, dtype)
    operands[12].values += 3
    states = [State((1, cells)), State((1, cells))]
    inputs = [float_samples(rng, (1, steps, width)), *operands, *states, *[None] * 4]
    outputs = [output((1, steps, cells), "float32")]
    op, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    runtimes = RUNTIMES if dtype == "float32" else LITERT
    return Case(op, inputs, outputs, options, fields | lstm_fields(rng), runtimes)


def diagonal_lstm(rng):
    op, options, fields, lead, batches = lstm_case(rng, is_sequence=True)
    width, cells = sizes(rng, 12, 12)
    operands = lstm_weights(rng, Features(), width, cells, cells, "float32")
    operands[4:8] = [weights(rng, (cells,)) for _ in GATES]
    states = [State((batches, cells)), State((batches, cells))]
    inputs = [float_samples(rng, (*lead, width)), *operands, *states]
    fields["diagonalRecurrentTensors"] = True
    return Case(op, inputs, [output((*lead, cells), "float32")], options, fields, LITERT)


def bidirectional_lstm(rng):
    has = Features(chance(rng), chance(rng), chance(rng))
    lead, batches, layout = sequence_shape(rng)
    width, cells, outputs = lstm_sizes(rng, has)
    dtype, fields = float_or_hybrid(rng)
    fields |= layout | lstm_fields(rng)
    aux = pick(rng, ["absent", "weighted", "backward input"])
    inputs = [float_samples(rng, (*lead, width))]
    for _ in range(2):
        inputs += lstm_weights(rng, has, width, cells, outputs, dtype)
    inputs += [State((batches, outputs)), State((batches, cells))] * 2
    inputs.append(None if aux == "absent" else float_samples(rng, (*lead, width)))
    for _ in range(2):
        inputs += has.per_gate(lambda _: weights(rng, (cells, width), dtype), aux == "weighted")
    # Merging batch-major outputs makes LiteRT write past its state from the second batch on.
    merges = chance(rng) and (fields["timeMajor"] or batches == 1)
    results = both_ways(merges, lead, [outputs, outputs], fields)
    options = "BidirectionalSequenceLSTMOptions"
    return Case("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, results, options, fields, LITERT)


def integer_lstm(rng, has=None, dtype="int8", shape=None, state_zero=None, fields=None):
    has = has or Features.random(rng)
    is_sequence = dtype == "int16" or chance(rng, 0.7)
    op, options, drawn_fields, lead, batches = lstm_case(rng, is_sequence)
    fields = drawn_fields | (fields or {})
    width, cells, outputs = shape or lstm_sizes(rng, has)
    if has.peephole and not shape:
        outputs = cells  # see test_peepholes_with_a_narrow_projection_are_a_fault
    if state_zero is None:  # see test_a_projection_clip_that_ignores_the_zero_point_is_a_fault
        is_centred = dtype == "int16" or (has.projection and fields["projClip"])
        state_zero = 0 if is_centred else int(rng.integers(-20, 20))
    state = (rng.uniform(0.9, 1.5) / np.iinfo(dtype).max, state_zero)
    hidden = (rng.uniform(0.006, 0.009), int(rng.integers(-9, 9))) if has.projection else state
    x = integer_samples(rng, (*lead, width), dtype)
    gain = pick(rng, [1, 1, 3])  # the larger one saturates some gates' sums
    from_input = has.per_gate(lambda _: weights(rng, (cells, width), "int8", gain))
    norms = has.per_gate(lambda _: weights(rng, (cells,), "int16"), has.norm)
    projection = weights(rng, (outputs, cells), "int8") if has.projection else None

    def bias(gate):
        scale = norms[gate].scale / 1024 if has.norm else x.scale * from_input[gate].scale
        return integer_bias(rng, cells, scale, "int64" if dtype == "int16" else "int32")

    if has.norm:  # LiteRT multiplies these by normalised values in 32 bits
        norms = [n and constant(n.values // 2, "int16", scale=2 * n.scale) for n in norms]
    inputs = [
        x,
        *from_input,
        *has.per_gate(lambda _: weights(rng, (cells, outputs), "int8")),
        *has.peepholes(lambda _: weights(rng, (cells,), "int16")),
        *has.per_gate(bias),
        projection,
        projection and integer_bias(rng, outputs, projection.scale * hidden[0]),
        State((batches, outputs), dtype, *state),
        State((batches, cells), "int16", 2.0 ** int(rng.integers(-14, -8))),
        *norms,
    ]
    runtimes = ["tflm"] if is_sequence and has == Features() else []
    runtimes += LITERT if dtype == "int8" else []
    sums = [(gain * rng.uniform(3e-4, 6e-4), 0) for _ in GATES]
    results = [output((*lead, outputs), dtype, *state)]
    return IntegerLstm(
        op, inputs, results, options, fields, runtimes, intermediates=(*sums, hidden)
    )


def lstm_16x8(rng):
    return integer_lstm(rng, Features(), "int16")


def basic_lstm(rng):
    batches, width, cells = sizes(rng, 3, 12, 12)
    widths = [cells, cells, width + cells, 4 * cells]
    if chance(rng):
        x, last, cell = (float_samples(rng, (batches, size)) for size in (width, cells, cells))
        matrix, bias = weights(rng, (4 * cells, width + cells)), weights(rng, (4 * cells,))
        outputs = [output((batches, size), "float32") for size in widths]
    else:
        byte, word = ("uint8", 2**-7, 128), ("int16", 2**-11, 0)
        x, last, cell = (
            Samples(rng.integers(low, high, (SAMPLES, batches, size)).astype(kind[0]), *kind[1:])
            for size, kind, low, high in [
                (width, byte, 0, 256),
                (cells, byte, 0, 256),
                (cells, word, -4000, 4000),
            ]
        )
        values = rng.integers(1, 256, (4 * cells, width + cells))
        matrix = constant(values, "uint8", scale=rng.uniform(0.005, 0.02), zero_point=125)
        bias = integer_bias(rng, 4 * cells, matrix.scale / 128)
        kinds = [byte, word, byte, ("int16", 2**-12, 0)]
        outputs = [output((batches, size), *kind) for size, kind in zip(widths, kinds, strict=True)]
    fields = {"kernelType": 1, "fusedActivationFunction": TANH}
    return Case("LSTM", [x, last, matrix, bias, cell], outputs, "LSTMOptions", fields, LITERT)


@pytest.mark.parametrize("runtime", LITERT)
def test_rnn(runtime, tmp_path):
    check(seeded([rnn, sequence_rnn, bidirectional_rnn], count=12), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_svdf(runtime, tmp_path):
    check(seeded([float_svdf, integer_svdf], count=20), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_float_lstm(runtime, tmp_path):
    cases = seeded([float_lstm], count=40) + seeded([diagonal_lstm, bidirectional_lstm], count=10)
    check(cases + seeded([long_lstm], count=4), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_integer_lstm(runtime, tmp_path):
    check(seeded([integer_lstm], count=40) + seeded([lstm_16x8], count=8), runtime, tmp_path)


@pytest.mark.parametrize("runtime", LITERT)
def test_basic_lstm(runtime, tmp_path):
    check(seeded([basic_lstm], count=16), runtime, tmp_path)
