#include "oracle/op.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "oracle/bounds.h"

// ROW(name) stands for ob_name_ops, the ops that name.c of that folder ends with.
#define POINTWISE(ROW)                                                                             \
  ROW(binary_functions)                                                                            \
  ROW(activation_functions)                                                                        \
  ROW(cast)                                                                                        \
  ROW(variadic)                                                                                    \
  ROW(compare)                                                                                     \
  ROW(unary_functions)                                                                             \
  ROW(unary)                                                                                       \
  ROW(analytic_functions)                                                                          \
  ROW(convert)                                                                                     \
  ROW(ties_to_even)                                                                                \
  ROW(scaled_floats)                                                                               \
  ROW(fake_quant)                                                                                  \
  ROW(softmax)                                                                                     \
  ROW(loss)                                                                                        \
  ROW(packing)                                                                                     \
  ROW(block_formats)

#define MOVEMENT(ROW)                                                                              \
  ROW(shapes)                                                                                      \
  ROW(generate)                                                                                    \
  ROW(range)                                                                                       \
  ROW(rearrange)                                                                                   \
  ROW(pad)                                                                                         \
  ROW(blocks)                                                                                      \
  ROW(slice)                                                                                       \
  ROW(join)                                                                                        \
  ROW(indexed)                                                                                     \
  ROW(updates)                                                                                     \
  ROW(gather_blocks)                                                                               \
  ROW(reductions)                                                                                  \
  ROW(norms)                                                                                       \
  ROW(scan)                                                                                        \
  ROW(ranking)                                                                                     \
  ROW(unique)                                                                                      \
  ROW(resize_nearest)                                                                              \
  ROW(resize_bilinear)                                                                             \
  ROW(resample)                                                                                    \
  ROW(grid)                                                                                        \
  ROW(roi_align)

#define LINEAR(ROW)                                                                                \
  ROW(weighted)                                                                                    \
  ROW(pool)                                                                                        \
  ROW(unpool)                                                                                      \
  ROW(scatter_windows)                                                                             \
  ROW(deformable)                                                                                  \
  ROW(composed)                                                                                    \
  ROW(packed_weights)                                                                              \
  ROW(einsum)                                                                                      \
  ROW(determinant)                                                                                 \
  ROW(spectra)                                                                                     \
  ROW(filter_banks)                                                                                \
  ROW(fourier)

#define SEQUENCE(ROW)                                                                              \
  ROW(control)                                                                                     \
  ROW(loops)                                                                                       \
  ROW(variables)                                                                                   \
  ROW(rnn)                                                                                         \
  ROW(lstm)                                                                                        \
  ROW(layers)                                                                                      \
  ROW(svdf)                                                                                        \
  ROW(detection)                                                                                   \
  ROW(suppression)                                                                                 \
  ROW(suppression_by_class)                                                                        \
  ROW(batch_norm)                                                                                  \
  ROW(norm)                                                                                        \
  ROW(normalization)

#define TRANSFORMER(ROW)                                                                           \
  ROW(forms)                                                                                       \
  ROW(group_query)                                                                                 \
  ROW(flex)                                                                                        \
  ROW(linear_attention)                                                                            \
  ROW(rotary)

#define TABLES(ROW) POINTWISE(ROW) MOVEMENT(ROW) LINEAR(ROW) SEQUENCE(ROW) TRANSFORMER(ROW)

#define DECLARE(name) extern const ob_op ob_##name##_ops[];
TABLES(DECLARE)

#define ADDRESS(name) ob_##name##_ops,
static const ob_op *const tables[] = {TABLES(ADDRESS)};
const ob_op *const ob_pointwise_tables[] = {POINTWISE(ADDRESS) NULL};
const ob_op *const ob_movement_tables[] = {MOVEMENT(ADDRESS) NULL};

// Every node of every sample asks, so the kinds are hashed once. A taken slot sends on to the next.
enum { SLOTS = 2048 };
static const ob_op *slots[SLOTS];

static const ob_op **slot_for(const char *kind) {
  size_t at = 0;
  for (const char *letter = kind; *letter; letter++) at = (at * 31 + (uint8_t)*letter) % SLOTS;
  while (slots[at] && strcmp(slots[at]->kind, kind) != 0) at = (at + 1) % SLOTS;
  return &slots[at];
}

static void fill_slots(void) {
  for (size_t i = 0; i < OB_COUNT(tables); i++)
    for (const ob_op *op = tables[i]; op->kind; op++) {
      const ob_op **slot = slot_for(op->kind);
      assert(!*slot); // no two rows have one kind
      *slot = op;
    }
}

const ob_op *ob_op_find(const char *kind) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_slots);
  return *slot_for(kind);
}

const ob_rule *ob_call_choose(const ob_call *call, ob_choice choice) {
  if (choice.rule == &ob_rule_definition) return choice.rule;
  for (size_t i = 0; i < call->offer_count; i++)
    if (call->offers[i].rule == choice.rule) return choice.rule;
  for (const ob_profile *profile = choice.profile; profile; profile = profile->parent)
    for (size_t i = 0; i < call->offer_count; i++)
      if (call->offers[i].profiles & profile->bit) return call->offers[i].rule;
  return &ob_rule_definition;
}

ob_error *ob_call_results(ob_call *call, const ob_rule *rule, ob_arena *arena,
                          ob_result **out_results) {
  ob_result *results = call->outputs;
  if (rule != &ob_rule_definition) {
    ob_call variant = *call;
    variant.arena = arena;
    variant.outputs = results = OB_NEW(arena, ob_result, call->output_count);
    for (size_t i = 0; i < call->output_count; i++) results[i].tensor = call->outputs[i].tensor;
    OB_TRY(rule->apply(&variant, rule));
  }
  for (size_t i = 0; i < call->output_count; i++) {
    OB_REQUIRE(results[i].array.data, "it has more outputs than the op gives");
    if (results[i].reals) ob_result_round(&results[i]);
  }
  *out_results = results;
  return NULL;
}
