"""Draws the cases. Each follows from its name alone, and never from how opblame does on it."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import evidence, plan
from bench.behaviours import BEHAVIOURS, FATAL_CAUSES
from bench.evidence import fed
from bench.form import Form, InapplicableError, Random, need
from bench.forms import FORMS
from bench.op import Array, Op, Values
from bench.plan import Step
from bench.rounding import SOUND_RULES
from bench.subjects import SUBJECTS, Subject, seed_of, with_inputs

YIELDING = ("attribute", "layout", "scale", "non-finite")  # to any other cause that fits
DEFECTS = [form for form in FORMS.values() if form.cause not in ("sound", "unknown")]
# What a fused kernel has lost, if it skips its last op.
SKIPPED_PARTS = {"RELU": "activation", "RELU6": "activation", "ADD": "bias"}
OPS_TRIED_PER_SUBJECT = 6
INPUT_SETS = 4  # so that the cases of a form that fits only one op still differ
MOST_OPS_FOR_A_HANG = 16  # each step of the bisection waits for the timeout


@dataclass(frozen=True)
class Fault:
    ops: list[int]
    causes: list[str]  # the true one, then those that give the same bytes
    is_nameable: bool = True


@dataclass(frozen=True)
class Case:
    subject: Subject
    steps: list[Step]
    faults: list[Fault]
    dump: list[Values] = field(default_factory=list)  # empty if it is scored only live


@dataclass(frozen=True)
class Draw:
    """One attempt at a case, on one subject."""

    subject: Subject
    random: Random
    plan_path: Path

    def run(self, steps: list[Step], keeps_all: bool = True) -> list[Values]:
        plan.save(steps, self.plan_path)
        return self.subject.network.run(self.subject.samples, self.plan_path, keeps_all=keeps_all)

    def step(self, op: Op, form: str = "sound/plain") -> Step:
        seed, rounding = int(self.random.integers(2**31)), str(self.random.choice(SOUND_RULES))
        return Step(op, form, seed, rounding, group=op.index)

    def ops(self, suits: Callable[[Op], object]) -> list[Op]:
        """In random order, in which each kind has the same chance to come first."""
        ops = [op for op in self.subject.ops if suits(op)]
        counts = [sum(other.kind == op.kind for other in ops) for op in ops]
        order = np.argsort(self.random.exponential(counts))
        return [ops[position] for position in order[:OPS_TRIED_PER_SUBJECT]]

    def calls(self, step: Step, runs: list[Values] | None = None) -> list[Op]:
        return [step.sound(fed(step.op, run)) for run in runs or self.subject.baseline]

    def results(self, step: Step) -> list[Array]:
        return [FORMS[step.form].apply(call, step.seed) for call in self.calls(step)]

    def broken(self, form: Form, suits: Callable[[Op], object] = bool, flat: bool = False) -> Step:
        """A step whose fault shows on the unbroken model's tensors."""
        for op in self.ops(lambda op: form.suits(op) and suits(op)):
            step = self.step(op, form.name)
            try:
                results = self.results(step)
            except InapplicableError:
                continue
            is_flat = evidence.is_flat(results) and np.isfinite(results).all()
            if is_flat == flat and evidence.shows(form.cause, self.calls(step), results):
                return step
        raise InapplicableError

    def any_defect(self) -> Form:
        return DEFECTS[self.random.integers(len(DEFECTS))]

    def fault(self, step: Step, runs: list[Values]) -> Fault:
        """Checks that the step's fault shows in these runs of the real delegate."""
        form = FORMS[step.form]
        calls = [call for call in self.calls(step, runs) if step.is_triggered(call)]
        results = [form.apply(call, step.seed) for call in calls]
        need(calls and evidence.shows(form.cause, calls, results))
        is_flat = evidence.is_flat(results) and np.isfinite(results).all()
        return Fault([step.op.index], accepted_causes(form, step, calls, results), not is_flat)

    def with_threshold(self, step: Step) -> Step:
        """The step goes wrong on some samples only, with a wide margin either way."""
        levels = sorted(plan.loudness(call) for call in self.calls(step))
        low, high = max(itertools.pairwise(levels), key=lambda pair: pair[1] - pair[0])
        need(high > 1.1 * low)
        return replace(step, above=(low + high) / 2)

    def outputs_change(self, steps: list[Step]) -> bool:
        runs = self.run(steps, keeps_all=False)  # keeping a tensor counts as reading it
        wrong = sum(
            evidence.count_wrong(before[port.index], after[port.index])
            for before, after in zip(self.subject.baseline, runs, strict=True)
            for port in self.subject.network.outputs
        )
        return wrong >= evidence.FEWEST_WRONG

    def is_final(self, op: Op) -> bool:
        network = self.subject.network
        return network.is_output(op.output) and not network.readers(op.output.index)


def accepted_causes(form: Form, step: Step, calls: list[Op], results: list[Array]) -> list[str]:
    """The form's own cause, and those of the other forms that give the same bytes on this op."""
    causes = [form.cause, *form.same_as]
    if form.cause == "unknown" and step.op.inner:
        causes.append("fusion")  # each node of a QDQ group is right alone
    for other in DEFECTS:
        yields = other.cause in YIELDING and form.cause not in YIELDING
        if other.cause in causes or yields or not other.suits(step.op):
            continue
        try:
            twins = (other.apply(call, step.seed) for call in calls)
            if all(map(evidence.are_same, results, twins)):
                causes.append(other.cause)
        except InapplicableError:
            continue
    return causes


def kernel_case(draw: Draw, steps: list[Step]) -> Case:
    runs = draw.run(steps)
    return Case(draw.subject, steps, [draw.fault(step, runs) for step in steps], runs)


def nameable_case(draw: Draw, steps: list[Step]) -> Case:
    case = kernel_case(draw, steps)
    need(all(fault.is_nameable for fault in case.faults))
    return case


def one_defect(form: Form, draw: Draw) -> Case:
    return nameable_case(draw, [draw.broken(form)])


def two_defects(draw: Draw) -> Case:
    first = draw.broken(draw.any_defect())
    second = draw.broken(draw.any_defect(), lambda op: op.index != first.op.index)
    return nameable_case(draw, [first, second])


def on_some_inputs(draw: Draw) -> Case:
    return nameable_case(draw, [draw.with_threshold(draw.broken(draw.any_defect()))])


def flat_result(draw: Draw) -> Case:
    return kernel_case(draw, [draw.broken(draw.any_defect(), flat=True)])


def fused(is_garbage: bool, draw: Draw) -> Case:
    """Two ops in one partition; the second is wrong only while the tensor between stays inside."""
    network = draw.subject.network
    need(not draw.subject.has_state)
    producers = {
        op.output.index: op
        for op in draw.subject.ops
        if len(network.readers(op.output.index)) == 1 and not network.is_output(op.output)
    }
    form = FORMS["unknown/corrupt-weights"] if is_garbage else draw.any_defect()
    second = draw.broken(form, lambda op: op.inputs[0].index in producers)
    first = replace(draw.step(producers[second.op.inputs[0].index]), group=second.group)
    steps = [first, replace(second, fused_with=first.op.output.index)]
    need(draw.outputs_change(steps))
    causes = ["fusion"] if is_garbage else draw.fault(second, draw.subject.baseline).causes
    if form.cause == "op-skipped" and second.op.kind in SKIPPED_PARTS:
        causes.append(SKIPPED_PARTS[second.op.kind])
    return Case(draw.subject, steps, [Fault([first.op.index, second.op.index], causes)])


def cropped(draw: Draw) -> Case:
    ops = draw.ops(lambda op: draw.is_final(op) and op.output.shape[-1] > 2)
    need(ops)
    step = replace(draw.step(ops[0]), is_cropped=True)
    return Case(draw.subject, [step], [Fault([step.op.index], ["shape"])])


def swapped_outputs(draw: Draw) -> Case:
    for a, b in itertools.combinations(draw.ops(draw.is_final), 2):
        if (a.output.shape, a.output.dtype) == (b.output.shape, b.output.dtype):
            steps = [
                replace(draw.step(op), swapped_with=other.output.index, group=0)
                for op, other in ((a, b), (b, a))
            ]
            need(draw.outputs_change(steps))
            return Case(draw.subject, steps, [Fault([a.index, b.index], ["output-order"])])
    raise InapplicableError


def misbehaving(name: str, is_conditional: bool, draw: Draw) -> Case:
    behaviour = BEHAVIOURS[name]
    is_fatal = behaviour.cause in FATAL_CAUSES
    need(is_fatal or not draw.subject.has_state)
    need(behaviour.cause != "hang" or draw.subject.network.op_count <= MOST_OPS_FOR_A_HANG)
    wants_output = behaviour.cause == "stale-output" and draw.random.random() < 0.6
    ops = draw.ops(draw.is_final if wants_output else bool)
    need(ops)
    step = replace(draw.step(ops[0]), behaviour=name)
    if not is_fatal:
        # Judged by the sound results, since one of these behaviours is not seeded.
        results = draw.results(step)
        need(not evidence.is_flat(results))
        changes = [evidence.count_wrong(a, b) for a, b in itertools.combinations(results, 2)]
        need(min(changes) >= evidence.FEWEST_WRONG)
    step = draw.with_threshold(step) if is_conditional else step
    fault = Fault([step.op.index], [behaviour.cause, *behaviour.same_as])
    return Case(draw.subject, [step], [fault])


def control(form: Form, draw: Draw) -> Case:
    """The delegate takes every op that the form suits."""
    need(draw.subject.gain == 1)
    shared, steps = draw.step(draw.subject.ops[0], form.name), []
    for op in filter(form.suits, draw.subject.ops):
        step = replace(shared, op=op, group=op.index)
        try:
            results = draw.results(step)
        except InapplicableError:
            continue
        for run, result in zip(draw.subject.baseline, results, strict=True):
            need(evidence.count_wrong(run[op.output.index], result) == 0)  # against LiteRT's own
        steps.append(step)
    need(steps)
    return Case(draw.subject, steps, [], draw.run(steps))


Recipe = Callable[[Draw], Case]


def recipes(model_format: str) -> Iterator[tuple[str, Recipe, int]]:
    """A name, which starts with the row of the results table, a recipe and its number of cases."""
    for form in FORMS.values():
        if form.only not in (None, model_format):
            continue
        if form.cause == "sound":
            yield form.name, partial(control, form), 12 if form.name == "sound/plain" else 3
        else:
            yield form.name, partial(one_defect, form), 4
    yield "shape/cropped", cropped, 3
    yield "fusion/garbage", partial(fused, True), 4
    yield "fusion/known-defect", partial(fused, False), 6
    yield "output-order/swapped", swapped_outputs, 3
    for name, behaviour in BEHAVIOURS.items():
        count = 2 if behaviour.cause == "hang" else 3
        yield f"{behaviour.cause}/{name}", partial(misbehaving, name, False), count
    yield "crash/segfault-on-some-inputs", partial(misbehaving, "segfault-in-run", True), 2
    yield "two-faults/any", two_defects, 20
    yield "some-inputs/any", on_some_inputs, 16
    yield "flat-result/any", flat_result, 8


def names(model_format: str) -> dict[str, Recipe]:
    return {
        f"{name}/{n}": recipe for name, recipe, count in recipes(model_format) for n in range(count)
    }


def draw_case(name: str, seed: int, model_format: str, plan_path: Path) -> Case:
    """Tries the subjects in random order, until the fault shows on one. Writes the plan."""
    random, recipe = np.random.default_rng([seed, seed_of(name)]), names(model_format)[name]
    subjects = SUBJECTS[model_format]
    first_inputs = int(name.rpartition("/")[2])
    for attempt in range(8 * INPUT_SETS):
        inputs = seed * INPUT_SETS + (first_inputs + attempt) % INPUT_SETS
        for position in np.argsort(random.exponential([1 / s.weight for s in subjects])):
            try:
                case = recipe(Draw(with_inputs(subjects[position], inputs), random, plan_path))
            except InapplicableError:
                continue
            plan.save(case.steps, plan_path)
            return case
    raise RuntimeError(f"{name} shows on no model")
