#include "analysis/cause.h"

const ob_cause ob_arithmetic_causes[] = {
    [OB_REQUANT_ROUNDING] =
        {"requant-rounding",
         "both sides are sound; for equal bytes, use kernels that round alike on both",
         .within_bound = "rounds within the bound, by a rule that the oracle does not know"},
    [OB_QUANTIZE_ROUNDING] =
        {"quantize-rounding",
         "both sides are sound; for equal bytes, quantise the input yourself and feed integers",
         .within_bound = "rounds within the bound, by a rule that the oracle does not know"},
    [OB_APPROXIMATION] = {"approximation",
                          "both sides are sound; compare this op's results with a tolerance",
                          .within_bound = "approximates the function within its bound", true},
    [OB_REDUCED_PRECISION] = {"reduced-precision",
                              "if the loss matters, have the backend compute in float32, or "
                              "convert the model without dynamic-range quantisation",
                              .within_bound =
                                  "computes in a shorter format, within that format's bound",
                              true},
    [OB_ACCUMULATION_ORDER] =
        {"accumulation-order",
         "nothing is wrong; float results depend on the order of sums, so compare them with a "
         "tolerance",
         .within_bound = "rounds or orders its float operations its own way, within the bound",
         true},
    [OB_SELECTION_TIE] = {"selection-tie",
                          "both answers are right; compare the values, not the indices",
                          .within_bound = "picks another of equal values", true},
};

const ob_cause ob_cause_unknown = {
    "unknown",
    "keep this op off that backend, and send its maker this report (--json has the details)"};
const ob_cause ob_cause_shape = {
    "shape", "check that the backend supports this op's options, and send its maker this report"};
const ob_cause ob_cause_fusion = {"fusion",
                                  "make a tensor between these ops an output of the model, which "
                                  "keeps them apart, and send the backend's maker this report"};
const ob_cause ob_cause_nondeterministic = {
    "nondeterministic",
    "try one thread and a fresh session for each run, and send the backend's maker this report"};
const ob_cause ob_cause_crash = {
    "crash",
    "run again with --verbose to see all that the runtime prints, and try another version of it"};
const ob_cause ob_cause_hang = {"hang", "if the backend is only slow, raise --timeout"};
const ob_cause ob_cause_backend_error = {
    "backend-error", "run again with --verbose to see all that the runtime prints"};
const ob_cause ob_cause_no_accelerator = {"no-accelerator",
                                          "run again with --verbose to see why it refused the ops"};
