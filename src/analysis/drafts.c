#include "analysis/drafts.h"

#include "base/parallel.h"

typedef struct ob_drafting {
  const ob_comparison *comparison;
  ob_side *side;
  ob_draft *drafts;
} ob_drafting;

size_t ob_drafts_at_once(const ob_side *side) {
  if (side->spec.runs_alone || side->playback) return 1;
  return ob_parallel_threads() < OB_MOST_DRAFTS ? ob_parallel_threads() : OB_MOST_DRAFTS;
}

// A plan only asks whether a value is there, and for its shape.
static const ob_array *expected_values(const ob_comparison *comparison, ob_arena *arena) {
  ob_array *values = OB_NEW(arena, ob_array, comparison->graph->tensor_count);
  for (size_t t = 0; t < comparison->graph->tensor_count; t++)
    if (comparison->shapes[t].rank >= 0)
      values[t] = (ob_array){comparison->graph->tensors[t].dtype, comparison->shapes[t], values};
  return values;
}

static void build_range(void *context, size_t first, size_t count) {
  const ob_drafting *job = context;
  for (ob_draft *draft = job->drafts + first; draft < job->drafts + first + count; draft++)
    if (draft->is_made) draft->error = ob_cut_build(job->comparison, job->side, &draft->cut);
}

void ob_drafts_make(const ob_comparison *comparison, ob_side *side, ob_draft *drafts,
                    size_t count) {
  ob_arena scratch = {0};
  const ob_array *values = expected_values(comparison, &scratch);
  for (ob_draft *draft = drafts; draft < drafts + count; draft++) {
    draft->error =
        ob_cut_plan(comparison, side, &draft->nodes, OB_CUT_EXPOSED, values, &draft->cut);
    draft->is_made = true;
    if (draft->error) ob_draft_clear(draft);
  }
  ob_arena_clear(&scratch);
  ob_parallel_for(count, SIZE_MAX, build_range, &(ob_drafting){comparison, side, drafts});
}

// After a wrong shape, the backend's tensors are not those of the model.
static bool suits(const ob_cut *cut, const ob_array *values) {
  for (size_t i = 0; cut->result_count && i < cut->rewrite.input_count; i++) {
    const ob_array *value = &values[cut->rewrite.inputs[i]];
    if (!value->data || ob_array_count(value) != ob_shape_count(&cut->input_shapes[i]))
      return false;
  }
  return true;
}

ob_error *ob_draft_open(const ob_comparison *comparison, ob_side *side, ob_draft *draft,
                        const ob_array *values, ob_cut *out_cut) {
  if (!draft->is_made || !suits(&draft->cut, values))
    return ob_cut_open(comparison, side, &draft->nodes, OB_CUT_EXPOSED, values, out_cut);
  ob_error *error = draft->error;
  *out_cut = draft->cut;
  *draft = (ob_draft){draft->nodes};
  return error;
}

void ob_draft_clear(ob_draft *draft) {
  ob_cut_close(&draft->cut);
  ob_error_destroy(draft->error);
  *draft = (ob_draft){draft->nodes};
}
