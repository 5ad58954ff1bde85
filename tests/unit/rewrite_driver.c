// rewrite_driver MODEL FOLDER [NAME=SHAPE]...: applies each way of each rewrite to every op that it
// fits, writes the model as FOLDER/NAME.WAY, and prints those ops and what the oracle says of it.
#include <stdio.h>

#include "analysis/fix/rewrites/table.h"
#include "analysis/fix/trials.h"

static bool apply(const ob_model *model, const ob_rewrite_rule *rule, ob_patch *patch,
                  int32_t node) {
  if (rule->is_for_whole_graph && node != 0) return false;
  ob_finding finding = {.ops = &node, .op_count = 1, .main_op = node};
  patch->finding = &finding;
  bool is_applied = ob_rewrite_apply(model, 0, rule, patch, node);
  patch->finding = NULL;
  return is_applied;
}

static void write_variant(const ob_model *model, const ob_trials *trials,
                          const ob_rewrite_rule *rule, ob_patch patch, const char *folder) {
  ob_buffer ops = {0};
  for (int32_t n = 0; (size_t)n < patch.graph->node_count; n++)
    if (apply(model, rule, &patch, n)) ob_buffer_printf(&ops, " %d", n);
  const char *list = ob_buffer_finish(&ops, patch.arena);
  if (!*list) return;
  ob_model *new = NULL;
  const char *path = ob_arena_format(patch.arena, "%s/%s.%d", folder, rule->name, patch.variant);
  ob_error *error = ob_edit_finish(patch.edit, OB_EDIT_KEEP, &new);
  if (!error) error = ob_trials_prove(trials, model, new, patch.edit);
  if (!error) error = ob_model_save(new, path);
  printf("%s.%d\t%s\t%s\n", rule->name, patch.variant, list, error ? error->message : "");
  ob_error_destroy(error);
  ob_model_close(new);
}

// Not in the table: it stands for a rewrite with a mistake in it.
static bool add_a_little(ob_patch *patch) {
  int32_t result = patch->node->outputs[0];
  int32_t inner = ob_patch_again(patch, ob_patch_inputs(patch), OB_FRESH, NULL, 0);
  OB_EMIT(patch, "mul", result, inner, ob_patch_scalar(patch, inner, 1.0001));
  return true;
}

static const ob_rewrite_rule wrong = {"wrong", "", "pow", add_a_little, {"scales the result"}};

int main(int count, char **words) {
  if (count < 3) return 2;
  ob_arena arena = {0};
  ob_model *model = NULL;
  ob_samples *samples = NULL;
  ob_trials trials;
  ob_error *error = ob_model_open(words[1], &model);
  ob_sample_options options = {
      .samples = 1, .shapes = (const char *const *)words + 3, .shape_count = (size_t)count - 3};
  if (!error) error = ob_samples_open(model, 0, &options, &samples);
  if (!error) error = ob_trials_open(model, 0, samples, &arena, &trials);
  if (!error) {
    ob_patch blank =
        ob_patch_blank(model->graphs, ob_trials_shapes(&trials, model, &arena), &arena);
    for (const ob_rewrite_rule *const *row = ob_rewrite_rules;; row++) {
      const ob_rewrite_rule *rule = *row ? *row : &wrong;
      for (int way = 0; way < OB_MOST_WAYS && rule->ways[way]; way++) {
        ob_patch patch = ob_patch_start(&blank, model, 0, way);
        write_variant(model, &trials, rule, patch, words[2]);
        ob_edit_destroy(patch.edit);
      }
      if (!*row) break;
    }
  }
  int status = error ? fprintf(stderr, "%s\n", error->message) != 0 : 0;
  ob_error_destroy(error);
  ob_samples_close(samples);
  ob_model_close(model);
  ob_arena_clear(&arena);
  return status;
}
