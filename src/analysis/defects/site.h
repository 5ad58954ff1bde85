// A private copy of one op with its operands, which a hypothesis is free to change.
#pragma once

#include <math.h>

#include "oracle/bounds.h"
#include "oracle/machine.h"
#include "oracle/movement/remap.h"
#include "oracle/pointwise/softmax.h"

typedef struct ob_site ob_site;
typedef struct ob_guess ob_guess;

// One hypothesis. `edit` is applied afresh on every sample, and returns false if it doesn't apply.
struct ob_guess {
  bool (*edit)(ob_site *site, const ob_guess *guess);
  size_t operand; // these five are free for `edit`
  int variant;
  int axis;
  double value;
  const void *data;
  const ob_float_format *format; // of the arithmetic that it supposes; NULL: the backend's usual
  bool is_fitted;                // `value` was read off the backend's output
  bool is_approximate;           // and is a real number, so not quite the backend's
  bool is_far_fetched;           // any other hypothesis that fits is named first
  bool is_signature;             // it describes the error without predicting it: `likely` at most
  bool is_observation;           // a fit is the fact itself, however few values show it
  bool voids_proof;      // if it fits, the output is too empty for any hypothesis to be proven
  bool holds_old_values; // the op did not write them, so they may as well be a stale output
  bool needs_bytes;      // its bound overlaps those of other causes
};

// Intervals are in stored units: steps for an integer tensor.
struct ob_site {
  ob_arena *arena;
  const ob_machine *machine;
  size_t graph;
  const ob_guess *guess;  // NULL for the op as defined
  const ob_array *values; // of the graph's tensors, as far as the unit has them
  const ob_array *actual; // the backend's result, if this op ends the unit; or NULL
  ob_tolerance tolerance;
  ob_random *jitter;
  ob_choice
      usual; // stands in for the definition, where a float op's own bound is not the backend's
  bool follows_op;         // it reads the result of another op of the unit, as a fused op does
  size_t target;           // which of the op's outputs is predicted
  const ob_tensor *stated; // that output, as the model has it
  ob_shape shape;          // and its right shape

  // Whoever changes one of these without the functions below sets `is_edited`.
  ob_node node;
  ob_operand *inputs; // node.input_count of them, and room for two more
  ob_tensor output;
  bool is_edited;

  // Changes to the result, in the order in which they apply.
  ob_interval (*compute)(ob_site *site, size_t index); // replaces the oracle
  bool is_unclamped;      // no activation or saturation comes before `finish`, and no rounding rule
  const int32_t *sources; // per element: its index in the computed result, or -1 for `hole`
  double hole;
  ob_interval (*finish)(const ob_site *site, size_t index, ob_interval interval);
  void *context; // free for `compute` and `finish`

  // The forecast's own.
  double low, high; // the activation's clamp
  ob_call *call;
  ob_interval **memo; // the unedited op's forecasts, clamped and not; or NULL
  ob_arena *memo_arena;
};

bool ob_site_is(const ob_site *site, const char *kind);
bool ob_site_is_binary(const ob_site *site);      // it broadcasts two operands
bool ob_site_is_elementwise(const ob_site *site); // that, or it maps one

bool ob_site_is_pad(const ob_site *site); // operand 1 then has a pair of amounts per axis
bool ob_site_is_clamp(const ob_site *site);
bool ob_site_is_one_of(const ob_site *site, const char *const *kinds); // NULL ends them

// The rows that a softmax, or a normalisation along one axis, works on.
bool ob_site_rows(const ob_site *site, ob_softmax *out_rows);

// Whether an operand holds values that the op works on, and not a bias, a shape or an index. Only
// the first few operands of an op count.
bool ob_site_is_data(const ob_site *site, size_t operand);
const char *ob_site_operand_name(const ob_site *site, size_t operand); // "the weights"

static inline double ob_site_zero(const ob_site *site) {
  return (double)ob_zero_point(&site->stated->quant);
}

static inline bool ob_site_is_integer(const ob_site *site) {
  return !ob_dtype_is_float(site->stated->dtype);
}

// Restates the op, with the same results, in the one form that hypotheses expect.
void ob_site_simplify(ob_site *site);

// An operand, to change. Its data and parameters are shared: replace them, never write to them.
ob_operand *ob_site_edit(ob_site *site, size_t operand);
ob_array *ob_site_own_values(ob_site *site, size_t operand); // these can be written to

void ob_site_set_kind(ob_site *site, const char *kind);
void ob_site_become_copy(ob_site *site); // of operand 0
void ob_site_set_text(ob_site *site, const char *name, const char *text);
void ob_site_set_real(ob_site *site, const char *name, double real);
void ob_site_set_integers(ob_site *site, const char *name, const int64_t *integers, size_t count);
void ob_site_set_integer(ob_site *site, const char *name, int64_t integer);

// `quant` is an operand's or the output's. These return its parameters, which can be written to.
float *ob_site_own_scales(ob_site *site, ob_quant *quant);
int64_t *ob_site_own_zero_points(ob_site *site, ob_quant *quant);

// Turns a quantised operand into real values. For a bias, do so before any scale changes.
void ob_site_dequantize(ob_site *site, size_t operand);

// Places outside the source get the stored value `fill`.
void ob_site_move_operand(ob_site *site, size_t operand, const ob_remap *map, double fill);
// `map` reads a result of shape `from`. False unless it gives as many elements as the output has.
bool ob_site_move_result(ob_site *site, const ob_shape *from, const ob_remap *map, double fill);

// Multiplies each element's real value by its factor, before the activation.
void ob_site_scale_result(ob_site *site, double *factors);

// For `compute` and `finish`.

// A real value that is good to `terms` roundings of `error_scale`, as the output stores it.
ob_interval ob_site_interval(const ob_site *site, double real, double error_scale, double terms);
ob_interval ob_site_scaled(const ob_site *site, ob_interval interval, double gain);
ob_interval ob_site_activated(const ob_site *site, ob_interval interval);
ob_interval ob_site_clamped(const ob_site *site, ob_interval interval, double low, double high);
// Keeps the low `bits` bits. An interval that straddles the seam predicts nothing.
ob_interval ob_interval_wrapped(ob_interval interval, int bits, bool is_signed);
