#include "analysis/cause.h"

#include <string.h>

#include "analysis/diagnosis.h"
#include "analysis/quant/causes.h"

#define UNKNOWN_RULE "rounds within the bound, by a rule that the oracle does not know"

const ob_cause ob_arithmetic_causes[] = {
    [OB_REQUANT_ROUNDING] =
        {"requant-rounding",
         "both sides are sound; for equal bytes, use kernels that round alike on both",
         "Runtimes scale an exact integer sum to the output by different rules: once or twice in "
         "fixed point, or in float. Results differ by a step now and then, and later ops can "
         "magnify that.",
         "The op is recomputed from the backend's own inputs under every known rule, and one gives "
         "every byte. Within the bound but with no such rule, it is only likely.",
         UNKNOWN_RULE},
    [OB_QUANTIZE_ROUNDING] =
        {"quantize-rounding",
         "both sides are sound; for equal bytes, quantise the input yourself and feed integers",
         "Floats become integers with ties to even or away from zero, by division or by a "
         "reciprocal.",
         "One of the known rules gives every byte.", UNKNOWN_RULE},
    [OB_APPROXIMATION] =
        {"approximation", "both sides are sound; compare this op's results with a tolerance",
         "A non-linear function comes from a table, fixed point or a cheaper formula.",
         "For integers a known variant gives every byte. Floats stay within the function's bound.",
         "approximates the function within its bound", true},
    [OB_REDUCED_PRECISION] = {"reduced-precision",
                              "if the loss matters, have the backend compute in float32, or "
                              "convert the model without dynamic-range quantisation",
                              "Float32 work is done in fp16, bf16 or TF32, or float activations "
                              "are quantised on the fly.",
                              "The result is outside float32's bound, and inside the bound of the "
                              "shorter format, which the backend declares or its values show.",
                              "computes in a shorter format, within that format's bound", true},
    [OB_ACCUMULATION_ORDER] =
        {"accumulation-order",
         "nothing is wrong; float results depend on the order of sums, so compare them with a "
         "tolerance",
         "Float sums are formed in another order, or with fused multiply-adds.",
         "Every value is within the bound that the op's own operands give.",
         "rounds or orders its float operations its own way, within the bound", true},
    [OB_SELECTION_TIE] = {"selection-tie",
                          "both answers are right; compare the values, not the indices",
                          "Arg-max, top-k or suppression picks another of several equal values.",
                          "The backend's answer is checked to be one of the valid ones.",
                          "picks another of equal values", true},
};

const ob_cause ob_cause_vendor_quantization = {
    "vendor-quantization",
    "the device is sound; if the loss matters, calibrate better or give the tool more bits",
    "The vendor's tool has quantised a float model, which costs each layer some precision.",
    "Each layer is recomputed from the dump's own inputs, and is within what the step of its "
    "result "
    "and the rounding of its weights allow, by value, by channel and as a whole.",
    "is quantised, and within what its steps and weights allow",
    true};

const ob_cause ob_cause_unknown = {
    "unknown",
    "keep this op off that backend, and send its maker this report (--json has the details)",
    "An op's result is beyond what rounding allows, and no hypothesis gives the wrong values.",
    "It is not: the finding tells where the wrong values lie, by axis and by value."};
const ob_cause ob_cause_shape = {
    "shape", "check that the backend supports this op's options, and send its maker this report",
    "An op's result has another shape or type than its definition gives.",
    "The two are compared; axes of size 1 don't count."};
const ob_cause ob_cause_fusion = {
    "fusion",
    "make a tensor between these ops an output of the model, which keeps them apart, and send the "
    "backend's maker this report",
    "Each op is right alone, and the runtime's fused or rewritten group is wrong.",
    "Cut models find the smallest group that is wrong while its inner tensors stay hidden."};
const ob_cause ob_cause_stale_output = {
    "stale-output",
    "if the model's output is also read by another op, give out a copy of it (a RESHAPE to its own "
    "shape) instead; otherwise keep this op off that backend",
    "A result does not follow the input, from the start or from some run on. Some GPU backends "
    "never write an output that another op reads too.",
    "The wrong runs repeat the bytes of the run before, while the right result changes. For an "
    "output that is also read, a copy of it is right, and cut models find the reader that "
    "matters."};
const ob_cause ob_cause_nondeterministic = {
    "nondeterministic",
    "try one thread, keep this op off that backend, and send its maker this report",
    "One input gives different results, beyond rounding: a race, or memory that is read before it "
    "is written.",
    "The op is built alone and run on one input several times."};
const ob_cause ob_cause_state_leak = {
    "state-leak",
    "use a fresh session for each run or keep this op off that backend, and send its maker this "
    "report",
    "In a model without state, a run depends on the ones before it.",
    "Built alone, the op is right on its first run and wrong later, with the same bytes in two "
    "sessions."};
const ob_cause ob_cause_output_order = {
    "output-order", "bind inputs and outputs by name or through the signature, never by position",
    "The backend takes the inputs, or gives the outputs, in another order.",
    "The op's right result is found under another output's name, or follows from another input."};
const ob_cause ob_cause_crash = {"crash",
                                 "keep this op off that backend, and send its maker this report; "
                                 "--verbose shows all that the runtime prints",
                                 "The runtime dies while it builds or runs a valid model.",
                                 "Cut models, fed with the oracle's tensors, bisect it to the "
                                 "smallest group of ops that dies too."};
const ob_cause ob_cause_hang = {
    "hang", "if the backend is only slow, raise --timeout; otherwise keep this op off it",
    "The runtime gives no answer within --timeout.",
    "Cut models bisect it to the smallest group of ops that hangs too."};
const ob_cause ob_cause_backend_error = {
    "backend-error",
    "keep this op off that backend, and send its maker this report; --verbose shows all that the "
    "runtime prints",
    "The runtime accepts a valid model, and then reports an error while it builds or runs it.",
    "Cut models bisect it to the smallest group of ops that fails too."};
const ob_cause ob_cause_input_mismatch = {
    "input-mismatch",
    "prepare the input on the device as the model was trained; --channels, --mean and --scale say "
    "how opblame prepares pictures",
    "A dump was made from other input values than the reference: another channel order, layout, "
    "flip, signedness, mean or scale.",
    "That change turns the reference's input into the dump's, in every value and but for "
    "quantisation."};
const ob_cause ob_cause_no_accelerator = {
    "no-accelerator",
    "install the accelerator's driver or plugin, or choose another backend; --verbose shows why it "
    "did not load",
    "Only a CPU implementation is present, or the accelerator's library failed to load, so the CPU "
    "did the work.",
    "The runtime says so, or lists no device but its own CPU one."};
const ob_cause ob_cause_driver_refused = {
    "driver-refused",
    "allow fp16 or quantise the model fully to 8 bits; failing that, use another backend on this "
    "device",
    "The delegate's own rules accept the ops, and the vendor's driver turns them down.",
    "Drivers give no reasons, so it is mostly only likely: a driver is present, the rules accept "
    "the ops, and they ran on the CPU."};
const ob_cause ob_cause_unsupported_op = {
    "unsupported-op",
    "replace the op, or move it to the start or the end of the model; opblame place says what to "
    "change in each",
    "The delegate does not take an op, or its version, type, rank or one of its operands, so the "
    "CPU runs it.",
    "The runtime names the op, or refuses a cut model that holds it alone. From the static rules "
    "it is only likely."};
const ob_cause ob_cause_dynamic_shape = {
    "dynamic-shape",
    "convert the model with fixed input shapes, so that sizes and axes become constants",
    "A tensor's shape depends on run-time data, and the delegate then refuses the whole graph.",
    "The runtime says so. From the static rules it is only likely."};
const ob_cause ob_cause_partition_limit = {
    "partition-limit",
    "replace the refused ops that split the graph, or raise max_delegated_partitions",
    "Refused ops split the graph, and the delegate keeps only its largest partitions; supported "
    "ops in the others run on the CPU.",
    "The ops are accepted alone, and the partitions that remain have just as many nodes as the "
    "runtime counts."};

const ob_cause *ob_cause_of_failure(const ob_error *error) {
  return error->code == OB_ERROR_CRASH     ? &ob_cause_crash
         : error->code == OB_ERROR_HANG    ? &ob_cause_hang
         : error->code == OB_ERROR_BACKEND ? &ob_cause_backend_error
                                           : NULL;
}

static const ob_cause *const placements[] = {&ob_cause_no_accelerator, &ob_cause_driver_refused,
                                             &ob_cause_unsupported_op, &ob_cause_dynamic_shape,
                                             &ob_cause_partition_limit};
static const ob_cause *const others[] = {&ob_cause_shape, &ob_cause_fusion, &ob_cause_unknown};
static const ob_cause *const behaviours[] = {&ob_cause_stale_output,  &ob_cause_nondeterministic,
                                             &ob_cause_state_leak,    &ob_cause_output_order,
                                             &ob_cause_crash,         &ob_cause_hang,
                                             &ob_cause_backend_error, &ob_cause_input_mismatch};

const ob_cause *ob_cause_at(size_t index, const char **out_kind) {
  *out_kind = "arithmetic";
  if (index < OB_COUNT(ob_arithmetic_causes)) return &ob_arithmetic_causes[index];
  index -= OB_COUNT(ob_arithmetic_causes);
  if (index-- == 0) return &ob_cause_vendor_quantization;
  *out_kind = "kernel defect";
  if (index < ob_defect_count()) return ob_defect_cause(index);
  index -= ob_defect_count();
  if (index < OB_COUNT(others)) return others[index];
  index -= OB_COUNT(others);
  *out_kind = "behaviour";
  if (index < OB_COUNT(behaviours)) return behaviours[index];
  *out_kind = "placement";
  index -= OB_COUNT(behaviours);
  if (index < OB_COUNT(placements)) return placements[index];
  *out_kind = "quantisation";
  index -= OB_COUNT(placements);
  return index < OB_LOSS_COUNT ? &ob_loss_causes[index] : NULL;
}

const ob_cause *ob_cause_named(const char *code) {
  const char *kind;
  const ob_cause *cause;
  for (size_t i = 0; (cause = ob_cause_at(i, &kind)); i++)
    if (strcmp(cause->code, code) == 0) break;
  return cause;
}
