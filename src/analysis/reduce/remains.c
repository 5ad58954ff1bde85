// What of the user's model and inputs a case gives away.
#include "analysis/reduce/reduction.h"
#include "base/text.h"
#include "report/json_value.h"

typedef struct tally {
  size_t tensors, values;
} tally;

// By where the values come from.
typedef struct census {
  tally weights[OB_FROM_NOISE + 1], inputs[OB_FROM_NOISE + 1], numbers[OB_FROM_NOISE + 1],
      scales[OB_FROM_NOISE + 1];
  tally settings, zero_points, others;
  bool has_callees, has_custom_ops, has_intermediates;
} census;

static void count_in(tally *total, size_t values) {
  total->tensors++;
  total->values += values;
}

static void count_tensor(const ob_sketch *sketch, size_t index, census *found) {
  const ob_tensor *tensor = &sketch->tensors[index];
  size_t count = ob_shape_count(&tensor->shape);
  ob_source source = sketch->sources[index];
  if (tensor->quant.count) {
    count_in(&found->scales[sketch->scale_sources[index]], tensor->quant.count);
    count_in(&found->zero_points, tensor->quant.count);
  }
  if (!ob_sketch_has_values(sketch, index)) {
    if (tensor->data && !sketch->is_made[index]) count_in(&found->others, count);
    return;
  }
  if (!count) return;
  ob_part part = ob_sketch_part(sketch, index);
  if (!tensor->data)
    count_in(&found->inputs[source], count * sketch->sample_count);
  else if (part == OB_PART_DATA)
    count_in(ob_sketch_is_number(sketch, index) ? &found->numbers[source] : &found->weights[source],
             count);
  else if (part == OB_PART_SCALE)
    count_in(&found->scales[source], count);
  else
    count_in(part == OB_PART_SETTING ? &found->settings : &found->zero_points, count);
}

static census take_census(const ob_sketch *sketch) {
  census found = {0};
  for (size_t t = 0; t < sketch->origin->graph->tensor_count; t++)
    if (sketch->is_used[t]) count_tensor(sketch, t, &found);
  for (size_t n = 0; n < sketch->origin->graph->node_count; n++) {
    found.has_callees |= sketch->members[n] && sketch->nodes[n].callee_count;
    found.has_intermediates |=
        sketch->members[n] && ob_node_attribute(&sketch->nodes[n], "intermediates");
    found.has_custom_ops |= sketch->members[n] && !*sketch->nodes[n].kind;
  }
  return found;
}

static void add(json_t *list, tally count, const char *what) {
  if (!count.tensors) return;
  json_array_append_new(list, json_sprintf("%s (%zu value%s in %zu tensor%s)", what, count.values,
                                           ob_plural(count.values), count.tensors,
                                           ob_plural(count.tensors)));
}

static void add_if(json_t *list, bool holds, const char *what) {
  if (holds) json_array_append_new(list, json_string(what));
}

// What tells of the user's machine rather than of their model.
static void add_surroundings(const ob_reduction *reduction, json_t *list) {
  ob_arena scratch = {0};
  ob_recipe recipe = ob_reduction_recipe(reduction, &scratch);
  bool has_paths = recipe.program != NULL;
  for (size_t i = 0; i < recipe.setting_count; i++) has_paths |= recipe.settings[i].is_path;
  add_if(list, recipe.setting_count, "the backend's options");
  add_if(list, has_paths, "in repro.py, the full paths of the backend's program or libraries");
  add_if(list, recipe.launcher, "the launcher's command");
  add_if(list, reduction->evidence.failure && !reduction->backend.dump_path,
         "in REPORT.md, the runtime's last words, which may name paths");
  add_if(list, *reduction->evidence.device, "in REPORT.md, the kind of device");
  ob_arena_clear(&scratch);
}

json_t *ob_case_remains(const ob_reduction *reduction) {
  census found = take_census(reduction->best);
  json_t *list = json_array();
  add(list, found.weights[OB_FROM_ORIGINAL], "original weights");
  add(list, found.inputs[OB_FROM_ORIGINAL], "original inputs, or what the model made of them");
  add(list, found.others, "constants that are not numbers");
  add_if(list, found.has_callees, "the graphs that its ops call, with their weights");
  add_if(list, found.has_custom_ops, "all options of ops that opblame does not know, unread");
  add_if(list, reduction->best->context.keeps_names, "names, doc strings, signature and metadata");
  add_if(list, true, "the types and options of its ops, and sizes that did not shrink");
  add(list, found.settings, "constants that set axes, shapes or indices");
  add(list, found.numbers[OB_FROM_ORIGINAL], "constants of one number");
  add(list, found.scales[OB_FROM_ORIGINAL], "quantisation scales");
  add_if(list, found.has_intermediates, "the scales inside its recurrent ops");
  add(list, found.zero_points, "zero points");
  add_if(list, found.weights[OB_FROM_NOISE].tensors || found.inputs[OB_FROM_NOISE].tensors,
         "of each tensor that is now noise, the mean and spread or the range, to one digit, and at "
         "most whether it had zeros, NaNs, infinities or fractions");
  add_if(list, found.scales[OB_FROM_ROUNDING].tensors || found.numbers[OB_FROM_ROUNDING].tensors,
         "the first digit of each number that was rounded");
  add_if(list,
         reduction->backend.dump_path && !reduction->evidence.finding && !reduction->is_failure,
         "in REPORT.md, diff's words on the original, which may name its tensors and input files");
  add_surroundings(reduction, list);
  return list;
}

json_t *ob_case_replaced(const ob_reduction *reduction) {
  census found = take_census(reduction->best);
  json_t *list = json_array();
  add(list, found.weights[OB_FROM_NOISE], "weights, by noise");
  add(list, found.inputs[OB_FROM_NOISE], "inputs, by noise");
  add(list, found.scales[OB_FROM_ROUNDING], "quantisation scales, by rounded ones");
  add(list, found.numbers[OB_FROM_ROUNDING], "constants of one number, by rounded ones");
  add_if(list, !reduction->best->context.keeps_names,
         "all names; metadata and signatures are gone");
  return list;
}
