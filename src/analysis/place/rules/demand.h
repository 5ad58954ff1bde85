// What delegates demand of a node. A delegate's rules are a table of demands.
#pragma once

#include "graph/graph.h"

// Why a node is refused, and what to change. No `reason` means no objection.
typedef struct ob_objection {
  const char *reason; // a clause about the node: "its input is int32, not float32"
  const char *remedy;
} ob_objection;

#define OB_NO_OBJECTION ((ob_objection){0})

typedef struct ob_candidate {
  ob_arena *arena;
  const ob_graph *graph;
  const ob_node *node;
  const bool *is_constant; // per tensor, with the weights that the delegate unpacks itself
  int level;
  const ob_tensor *tensor; // the operand that the demand is about,
  const char *role;        // and its name in a sentence
} ob_candidate;

// Besides an input's position. A demand on an operand that is absent is met.
enum { OB_RESULT = -1, OB_RESULTS = -2, OB_INPUTS = -3, OB_COMPUTED_INPUTS = -4 };

typedef struct ob_demand ob_demand;
typedef ob_objection ob_demand_check(const ob_candidate *candidate, const ob_demand *demand);

// Starts the definition of a check.
#define OB_CHECK(name)                                                                             \
  ob_objection name(const ob_candidate *candidate, __attribute__((unused)) const ob_demand *demand)

struct ob_demand {
  const char *ops; // separated by spaces; "*" is every op
  ob_demand_check *check;
  int operand;
  uint64_t value;
  const char *name; // of the operand or the attribute, for checks that use one
  int below;        // if not 0, it holds only below this level
  int from;         // and only from this one on
};

// Sets of types and of ranks, as `value`.
#define OB_TYPE(dtype) (UINT64_C(1) << (dtype))
#define OB_F32 OB_TYPE(OB_FLOAT32)
#define OB_F16 OB_TYPE(OB_FLOAT16)
#define OB_I8 OB_TYPE(OB_INT8)
#define OB_U8 OB_TYPE(OB_UINT8)
#define OB_Q8 (OB_I8 | OB_U8)
#define OB_I32 OB_TYPE(OB_INT32)
#define OB_I64 OB_TYPE(OB_INT64)
#define OB_B1 OB_TYPE(OB_BOOL)
#define OB_RANKS(least, most) ((UINT64_C(2) << (most)) - (UINT64_C(1) << (least)))

// About the operand.
ob_demand_check ob_needs_type, ob_needs_rank, ob_needs_constant, ob_needs_computed,
    ob_needs_elements, ob_needs_one_scale, ob_needs_result_type, ob_needs_result_quant;
// About the node: `value` is the highest version, or the most inputs or results.
ob_demand_check ob_needs_version, ob_needs_few_inputs, ob_needs_few_results, ob_needs_bias,
    ob_needs_no_activation, ob_needs_clamp_activation, ob_needs_unit_beta, ob_needs_plain_weights,
    ob_needs_plain_slice, ob_needs_real_blocks, ob_needs_no_dynamic_range, ob_needs_equal_batches;
ob_demand_check ob_needs_unset; // the attribute `name` is 0
ob_demand_check ob_needs_level; // never met, so it goes with `below`

OB_PRINTF(3)
ob_objection ob_object(const ob_candidate *candidate, const char *remedy, const char *format, ...);

// These give an opaque scalar where the node has no such tensor.
const ob_tensor *ob_candidate_input(const ob_candidate *candidate, int position);
const ob_tensor *ob_candidate_result(const ob_candidate *candidate);

bool ob_candidate_is_constant(const ob_candidate *candidate, int position);
int64_t ob_tensor_dim(const ob_tensor *tensor, int axis); // 0 if it has no such axis
double ob_tensor_scale(const ob_tensor *tensor);          // the first, or 0
int64_t ob_tensor_zero_point(const ob_tensor *tensor);    // the first, or 0
bool ob_tensor_all_within(const ob_tensor *tensor, int64_t least, int64_t most); // true if computed

bool ob_names_include(const char *names, const char *name);
