#include "analysis/input_mismatch.h"

#include <math.h>

#include "analysis/findings.h"
#include "analysis/preparation.h"
#include "analysis/unseen_input.h"
#include "analysis/values.h"
#include "base/text.h"

enum { TELLING_VALUES = 8, FEW_VALUES = 64 };

// One input of a dump, held against the user's or, if `other` is set, another dump's.
typedef struct check {
  ob_comparison *comparison;
  const ob_side *side, *other;
  size_t input;
  size_t differing, first, explained; // samples
  bool has_explanation;
  ob_preparation how;
} check;

// Few values show no grid, and a few printed digits none of 16 bits. The one that they may hide.
static const ob_value_grid *with_hidden_step(const ob_prepared *input, ob_arena *arena) {
  size_t count = ob_array_count(&input->values);
  if (input->grid->bits || !ob_dtype_is_float(input->values.dtype) ||
      (count > FEW_VALUES && input->grid->text_error == 0))
    return input->grid;
  double *step = OB_NEW(arena, double, 1);
  for (size_t i = 0; i < count; i++)
    if (isfinite(ob_array_real(&input->values, i)))
      *step = fmax(*step, fabs(ob_array_real(&input->values, i)));
  *step /= count > FEW_VALUES ? INT16_MAX / 2.0 : INT8_MAX;
  ob_value_grid *grid = ob_arena_copy(arena, input->grid, sizeof *grid);
  grid->count = 1;
  grid->steps = step;
  return grid;
}

static ob_error *read_side(const check *at, const ob_side *side, size_t sample, ob_arena *arena,
                           ob_prepared *out) {
  static const double one = 1;
  static const ob_value_grid whole_steps = {.count = 1, .steps = &one};
  const ob_graph *graph = at->comparison->graph;
  int32_t tensor = graph->inputs[at->input];
  *out = (ob_prepared){0};
  if (side) {
    OB_TRY(ob_dump_read_tensor(side->dump, sample, tensor, arena, &out->values));
    OB_TRY(ob_dump_grid(side->dump, tensor, &out->grid));
    out->grid = with_hidden_step(out, arena);
  } else {
    ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count);
    OB_TRY(ob_samples_read(at->comparison->samples, sample, arena, inputs));
    out->values = inputs[at->input];
  }
  if (graph->tensors[tensor].quant.count) out->grid = &whole_steps;
  return NULL;
}

static ob_error *check_sample(check *at, size_t sample, ob_arena *arena) {
  ob_prepared given, found;
  OB_TRY(read_side(at, at->other, sample, arena, &given));
  OB_TRY(read_side(at, at->side, sample, arena, &found));
  if (ob_same_bytes(&given.values, &found.values) ||
      ob_preparation_gives(&(ob_preparation){0}, &given, &found))
    return NULL;
  if (!at->differing++) {
    at->first = sample;
    at->has_explanation = ob_preparation_find(&given, &found, &at->how);
  }
  at->explained += at->has_explanation && ob_preparation_gives(&at->how, &given, &found);
  return NULL;
}

static ob_finding *add_finding(const check *at) {
  ob_comparison *comparison = at->comparison;
  ob_finding *finding = ob_record_add(comparison->record, comparison->arena, OB_SEVERITY_FAULT);
  finding->cause = ob_cause_input_mismatch.code;
  finding->side = at->side->role;
  finding->main_op = OB_ABSENT;
  finding->is_about_input = true;
  finding->tensor = ob_tensor_label(comparison, comparison->graph->inputs[at->input]);
  finding->remedy = ob_cause_input_mismatch.remedy;
  return finding;
}

static const char *preparation_text(const check *at) {
  const ob_comparison *comparison = at->comparison;
  return ob_preparation_text(
      &at->how, &comparison->input_shapes[at->input],
      &comparison->graph->tensors[comparison->graph->inputs[at->input]].quant, comparison->arena);
}

static void report(const check *at) {
  ob_comparison *comparison = at->comparison;
  const ob_shape *shape = &comparison->input_shapes[at->input];
  ob_finding *finding = add_finding(at);
  const char *source =
      at->other ? OB_SAY(comparison, "%s's", at->other->spec.label) : "the one given with -i";
  const char *where = OB_SAY(comparison, "%zu of %zu sample%s", at->differing,
                             comparison->sample_count, ob_plural(comparison->sample_count));
  if (at->explained < at->differing) {
    finding->message =
        OB_SAY(comparison,
               "its input %s is not %s on %s, first on %s, and no channel order, layout, "
               "flip, signedness, mean or scale explains that; the ops were judged on its own",
               finding->tensor, source, where, ob_sample_label(comparison, at->first));
    finding->remedy = "check that the samples are the same and in the same order, and how they are "
                      "resized; a dump that has its own inputs needs no -i";
    return;
  }
  finding->confidence =
      ob_shape_count(shape) * at->differing >= TELLING_VALUES ? OB_PROVEN : OB_LIKELY;
  finding->message = OB_SAY(
      comparison,
      "its input %s is %s with %s, which gives every value on %s; the ops were judged on its own",
      finding->tensor, source, preparation_text(at), where);
}

static ob_error *check_input(check at) {
  for (size_t sample = 0; sample < at.comparison->sample_count; sample++) {
    ob_arena scratch = {0};
    ob_error *error = check_sample(&at, sample, &scratch);
    ob_arena_clear(&scratch);
    if (error) return error;
  }
  if (at.differing) report(&at);
  return NULL;
}

// One kernel can misread a layout, a scale or a zero point too. None swaps colours or flips.
static ob_error *check_unseen_input(check at) {
  ob_comparison *comparison = at.comparison;
  size_t readers;
  OB_TRY(ob_unseen_input_find(comparison, at.side, at.input, &at.how, &readers));
  if (!readers) return NULL;
  const char *message = OB_SAY(
      comparison,
      "the dump lacks its input %s, and its first layer%s fit%s the one given with -i with %s",
      ob_tensor_label(comparison, comparison->graph->inputs[at.input]), ob_plural(readers),
      readers == 1 ? "s" : "", preparation_text(&at));
  if (readers == 1 && !at.how.swaps_red_and_blue && !at.how.mirrors && !at.how.turns_over &&
      at.how.gain_count <= 1) {
    ob_add_note(comparison, at.side->role, message,
                "check the device's input before you blame that op");
    return NULL;
  }
  ob_finding *finding = add_finding(&at);
  finding->confidence = OB_LIKELY;
  finding->message = message;
  ob_unseen_input_excuse(comparison, at.side, at.input);
  return NULL;
}

ob_error *ob_find_input_mismatches(ob_comparison *comparison) {
  const ob_side *ref = &comparison->sides[OB_ROLE_REF];
  for (size_t i = 0; i < comparison->graph->input_count; i++) {
    int32_t tensor = comparison->graph->inputs[i];
    bool is_given = comparison->samples && ob_samples_is_given(comparison->samples, i);
    for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
      if (!side->dump) continue;
      bool is_dumped = ob_dump_has(side->dump, tensor);
      if (is_given)
        OB_TRY((is_dumped ? check_input : check_unseen_input)((check){comparison, side, NULL, i}));
      else if (is_dumped && side != ref && ref->dump && ob_dump_has(ref->dump, tensor))
        OB_TRY(check_input((check){comparison, side, ref, i}));
    }
  }
  return NULL;
}
