#include "analysis/views/classes.h"

#include "analysis/quant/labels.h"

struct ob_classes {
  size_t output;
  ob_labels labels;
};

// Scores are one vector, or a batch of them.
static size_t width_of(const ob_shape *shape) {
  if (shape->rank < 0) return 0;
  size_t count = ob_shape_count(shape);
  for (int axis = 0; axis < shape->rank; axis++)
    if ((size_t)shape->dims[axis] == count) return count;
  return shape->rank == 2 ? (size_t)shape->dims[1] : 0;
}

ob_error *ob_classes_open(const ob_comparison *comparison, ob_classes **out_classes) {
  const ob_diff_options *options = comparison->options;
  const ob_graph *graph = comparison->graph;
  *out_classes = NULL;
  if (!options->label_count) return NULL;
  size_t output = 0, width = 0;
  for (; output < graph->output_count; output++) {
    width = width_of(&comparison->shapes[graph->outputs[output]]);
    if (width > 1) break;
  }
  if (width < 2)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "no output is a list of scores for classes"),
                         "leave --labels out");
  const ob_shape *shape = &comparison->shapes[graph->outputs[output]];
  const char **samples = OB_NEW(comparison->arena, const char *, comparison->sample_count);
  for (size_t i = 0; i < comparison->sample_count; i++) samples[i] = ob_sample_label(comparison, i);
  ob_classes *classes = *out_classes = OB_NEW(comparison->arena, ob_classes, 1);
  *classes = (ob_classes){output,
                          {.classes = width,
                           .rows = ob_shape_count(shape) / width,
                           .is_prefix = options->samples.samples > 0,
                           .sample_labels = samples,
                           .sample_count = comparison->sample_count}};
  OB_TRY(
      ob_labels_read(&classes->labels, options->labels, options->label_count, comparison->arena));
  if (classes->labels.truths && comparison->samples && !options->samples.input_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "generated inputs have no labels"),
                         "give the samples with -i");
  return NULL;
}

void ob_classes_name_flips(const ob_classes *classes, ob_record *record) {
  for (size_t i = 0; classes && i < record->flip_count; i++) {
    const ob_labels *labels = &classes->labels;
    ob_flip *flip = &record->flips[i];
    size_t row = flip->first / labels->classes;
    if (flip->output != classes->output || row >= labels->rows) continue;
    for (ob_role role = 0; labels->names && role < OB_ROLES; role++)
      if (flip->classes[role] < labels->classes)
        flip->names[role] = labels->names[flip->classes[role]];
    int64_t truth =
        labels->truths ? labels->truths[flip->sample * labels->rows + row] : OB_UNLABELLED;
    if (truth == OB_UNLABELLED) continue;
    flip->has_truth = true;
    flip->truth = (size_t)truth;
    flip->truth_name = labels->names ? labels->names[truth] : NULL;
  }
}
