// What an op's kernel sees and must deliver.
//
// A kernel computes the op's *definition*: exactly where the op moves data or works on plain
// integers, otherwise as real numbers in double with an error scale. It then *offers* the rules by
// which real runtimes legitimately round this op on these operands. A rule never imitates a defect.
#pragma once

#include "base/random.h"
#include "graph/graph.h"
#include "oracle/profile.h"

// Why a sound backend's result can differ from the definition.
typedef enum ob_arithmetic {
  OB_REQUANT_ROUNDING,
  OB_QUANTIZE_ROUNDING,
  OB_APPROXIMATION,
  OB_REDUCED_PRECISION,
  OB_ACCUMULATION_ORDER,
  OB_SELECTION_TIE,
} ob_arithmetic;

typedef struct ob_operand {
  ob_array array; // NULL data if the operand is absent
  ob_quant quant;
  const ob_tensor *tensor; // NULL if absent; tensor->data tells whether it is a constant
} ob_operand;

// With u the unit roundoff of the float format in use (2^-24 normally), element i may be off by
//     growth(terms) * u * error_scale[i] + slack[i]       in real units,
// plus the output's own rounding: one unit in the last place, or `steps` for a quantised output.
// growth(n) is n for float32 and follows the root of n for shorter formats. So a sum of n products
// has terms = n + 1 and error_scale = sum of |products|; a function good to k roundings has
// terms = k and error_scale = |y| + |x * dy/dx|. An infinite slack marks an element that the op
// leaves unspecified. Where `reals` is NaN the backend must give NaN, unless an input is not
// finite.
typedef struct ob_result {
  const ob_tensor *tensor;    // set by the caller: the output's type and quantisation
  ob_array array;             // an exact kernel fills it; otherwise it is rounded from `reals`
  double *reals;              // dequantised, after any fused activation; NULL for an exact result
  double *error_scale;        // zeroed at first; may be left so unless call->wants_bounds
  double *slack;              // NULL unless asked for with ob_result_slack
  double terms;               // 1 at first
  double steps;               // OB_REQUANT_STEPS at first
  struct ob_noise *noise;     // NULL, or a closer bound for short formats: see bounds.h
  const struct ob_lean *lean; // if not NULL, `array` is the rounded definition, without `reals`
} ob_result;

struct ob_match;
struct ob_rule;

typedef enum ob_answer { OB_ANSWER_NO, OB_ANSWER_YES, OB_ANSWER_UNKNOWN } ob_answer;

// What a result has in place of its real values and its bound; see `may_be_lean`.
typedef struct ob_lean {
  // What ob_result_match would give for the whole result with an empty tolerance, except that
  // `informative` leaves out values that round to zero or to an end of the range, and `is_vacuous`
  // is not set. False if `actual` differs in a way that takes the whole result to judge.
  bool (*match)(const struct ob_lean *lean, const ob_array *actual, struct ob_match *out_match);
  // Whether an offered rule gives exactly `actual`, for which `match` has returned true.
  ob_answer (*is_given_by)(const struct ob_lean *lean, const struct ob_rule *rule,
                           const ob_array *actual);
} ob_lean;

// Half a step, and the quarter that rounding twice can add. Truncation is past it.
#define OB_REQUANT_STEPS 0.75

typedef struct ob_call ob_call;
typedef struct ob_rule ob_rule;

// Rules are static constants: the judge tells them apart by address, from sample to sample.
struct ob_rule {
  const char *name;   // stable, for JSON: "double-rounding"
  const char *phrase; // completes "tflm ...": "rounds twice in fixed point"
  ob_arithmetic cause;
  // Sets every output with ob_result_exact, or with ob_result_real if the rule is itself good
  // only to a float bound. It may use call->memo but not change it, nor read call->outputs.
  ob_error *(*apply)(ob_call *call, const ob_rule *rule);
  int variant;      // free for `apply`
  const void *data; // free for `apply`
  bool is_envelope; // it bounds a family of schemes, so a fit is only `likely`
};

// For a profile that computes the definition although its parent has a rule.
extern const ob_rule ob_rule_definition;

enum { OB_MAX_OFFERS = 64 };

typedef struct ob_offer {
  const ob_rule *rule;
  unsigned profiles;
} ob_offer;

struct ob_call {
  const ob_node *node;
  const struct ob_op *op;
  const ob_operand *inputs; // at least op->min_inputs, and those are present
  size_t input_count;
  ob_result *outputs; // at least op->min_outputs
  size_t output_count;
  ob_arena *arena;            // for results and scratch alike
  struct ob_machine *machine; // for ops that run graphs or use variables
  bool wants_bounds;          // false when only the values will be used
  ob_random *jitter;          // see ob_jitter
  void *memo;                 // what `compute` keeps for its rules, such as accumulators
  ob_arithmetic cause;        // op->cause at first; `compute` may change it
  ob_offer offers[OB_MAX_OFFERS];
  size_t offer_count;

  // Two promises of the caller that spare work; they change no offer and no byte of any result. A
  // kernel that reads what another kernel makes of its call clears them: ob_call_want_all.
  bool may_be_lean;             // a result with `lean` will do
  const struct ob_choice *only; // if not NULL, only the arrays under this choice will be read
  struct ob_cache_slot *cache;  // the node's; may be NULL
};

enum {
  // Errors feed back inside it (recurrences, loops), so the kernel calls ob_jitter on its inner
  // values and the judge measures the spread of several runs.
  OB_OP_COMPOSITE = 1 << 0,
  OB_OP_EFFECTS = 1 << 1,     // reads or writes variables
  OB_OP_SHAPE_ONLY = 1 << 2,  // its result depends on its inputs' shapes, not on their values
  OB_OP_DATA_SHAPED = 1 << 3, // its outputs' shapes can depend on the values of any input
};

// A row without a kind ends a table. op.c lists all tables.
typedef struct ob_op {
  const char *kind;
  // Checks the operands (OB_ERROR_DATA, or OB_ERROR_UNSUPPORTED for a valid form that it lacks;
  // never a crash or a wrong value), sets every output, and offers rules.
  ob_error *(*compute)(ob_call *call);
  size_t min_inputs;
  size_t min_outputs;
  // For a difference within the bound that no rule reproduces. With a quantised output,
  // OB_ACCUMULATION_ORDER reads as OB_REQUANT_ROUNDING.
  ob_arithmetic cause;
  unsigned flags;
  unsigned shape_inputs; // bit i: the values of operand i decide the outputs' shapes
  // For ops with several right answers (ties): whether `actual`, one array per output, is one.
  // It is asked after `compute`, when `actual` is not within the bound of the definition.
  bool (*accepts)(const ob_call *call, const ob_array *actual);
  const void *data; // free for `compute`
} ob_op;

#define OB_REQUIRE(condition, ...)                                                                 \
  do {                                                                                             \
    if (!(condition)) return ob_fail(OB_ERROR_DATA, __VA_ARGS__);                                  \
  } while (0)

static inline void ob_call_want_all(ob_call *call) {
  call->may_be_lean = false;
  call->only = NULL;
}

const ob_operand *ob_call_optional(const ob_call *call, size_t input); // NULL if absent

bool ob_call_says(const ob_call *call, const char *attribute, const char *text);

// Real values, dequantised, in the call's arena.
double *ob_call_reals(const ob_call *call, const ob_operand *operand);

// Not zeroed, and at the start of a cache line, so that no vector straddles two.
void *ob_arena_lines(ob_arena *arena, size_t count, size_t size);
#define OB_NEW_LINES(arena, type, count) ((type *)ob_arena_lines((arena), (count), sizeof(type)))

// Start an output, zeroed, of the tensor's type. They fail on a shape past the limits.
OB_MUST_USE ob_error *ob_result_exact(ob_call *call, size_t output, const ob_shape *shape);
OB_MUST_USE ob_error *ob_result_real(ob_call *call, size_t output, const ob_shape *shape);
// The same without zeroing, for a kernel that sets all of `array`; or all of `reals` and, if the
// call wants bounds, of `error_scale`.
OB_MUST_USE ob_error *ob_result_exact_raw(ob_call *call, size_t output, const ob_shape *shape);
OB_MUST_USE ob_error *ob_result_real_raw(ob_call *call, size_t output, const ob_shape *shape);
double *ob_result_slack(ob_call *call, size_t output);

// `profiles` are those that use it on these operands, perhaps none. Offer common rules first:
// among rules that fit equally, the first is named. Offers depend on types, shapes, parameters
// and constants only, never on the sample.
void ob_call_offer(ob_call *call, const ob_rule *rule, unsigned profiles);

// After all offers: the one rule whose arrays the caller will read, or NULL if it may read more.
const ob_rule *ob_call_only_rule(const ob_call *call);

// `value`, moved at random by up to `error` when the judge measures a composite op's spread.
static inline double ob_jitter(const ob_call *call, double value, double error) {
  return call->jitter ? value + error * (2 * ob_random_unit(call->jitter) - 1) : value;
}

// Per-tensor parameters; 1 and 0 if not quantised.
static inline float ob_scale(const ob_quant *quant) {
  return quant->count ? quant->scales[0] : 1;
}

static inline int64_t ob_zero_point(const ob_quant *quant) {
  return quant->count ? quant->zero_points[0] : 0;
}
