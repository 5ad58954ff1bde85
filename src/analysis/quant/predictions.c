// The class that each model picks, against each other and against the labels.
#include "analysis/quant/roles.h"
#include "analysis/quant/study.h"

// One score stands for two classes: a probability, or else a logit.
static size_t pick(const float *scores, size_t width, bool is_probability) {
  if (width == 1) return scores[0] > (is_probability ? 0.5F : 0);
  size_t best = 0;
  for (size_t i = 1; i < width; i++)
    if (scores[i] > scores[best]) best = i;
  return best;
}

static bool comes_from(const ob_study *study, int32_t tensor, const char *kind) {
  const ob_node *origin = ob_subject_origin(&study->real, tensor);
  return origin && ob_kind_is(origin, kind);
}

// How many scores a prediction has; 0 if the output does not look like scores.
static size_t width_of(const ob_study *study, const ob_pairing *output, const ob_array *values) {
  const ob_shape *shape = &values[output->partner].shape;
  size_t count = ob_shape_count(shape);
  if (!count || !ob_subject_is_real(&study->real, output->partner)) return 0;
  size_t width = shape->rank > 1 ? count / (size_t)shape->dims[0] : count;
  if (width == 1)
    return study->options->label_count || comes_from(study, output->partner, "logistic");
  // A flattened picture or a rebuilt input is no list of scores.
  const ob_node *origin = ob_subject_origin(&study->real, output->partner);
  if (origin && !study->options->label_count && !ob_kind_is(origin, "softmax")) {
    shape = &values[origin->outputs[0]].shape;
    if (study->real.graph->input_count &&
        count == ob_array_count(&values[study->real.graph->inputs[0]]))
      return 0;
  }
  for (int axis = 0; axis < shape->rank; axis++)
    if ((size_t)shape->dims[axis] == width) return width;
  return 0;
}

ob_error *ob_study_open_labels(ob_study *study, const ob_runs *runs) {
  const ob_quant_options *options = study->options;
  for (size_t i = study->output_count; i-- > 0;) {
    size_t width = width_of(study, &study->outputs[i], runs->real);
    if (!width) continue;
    study->predicting_output = i;
    study->labels = (ob_labels){ob_study_samples(study), width > 1 ? width : 2,
                                ob_array_count(&runs->real[study->outputs[i].partner]) / width,
                                options->samples.samples > 0};
  }
  if (!options->label_count) return NULL;
  if (!study->labels.classes)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "no output is a list of scores for classes"),
                         "leave --labels out");
  OB_TRY(ob_labels_read(&study->labels, options->labels, options->label_count, &study->arena));
  if (study->labels.truths && !options->samples.input_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "generated inputs have no labels"),
                         "give the samples with -i");
  if (!study->labels.truths)
    ob_study_note(study, "--labels names the classes, but no sample is named after one; for "
                         "accuracy, add --labels with each sample's class");
  return NULL;
}

static void count_flip(ob_study *study, size_t sample, const size_t classes[OB_ROLES]) {
  ob_quant_record *record = study->record;
  record->predictions_flipped++;
  record->outputs[study->predicting_output].flips++;
  if (record->flip_count == OB_QUANT_FLIPS) return;
  ob_quant_flip *flip = &record->flips[record->flip_count++];
  *flip = (ob_quant_flip){sample, ob_samples_label(ob_study_samples(study), sample, study->report)};
  for (ob_role role = 0; role < OB_ROLES; role++) {
    flip->classes[role] = classes[role];
    if (study->labels.names)
      flip->names[role] = ob_arena_format(study->report, "%s", study->labels.names[classes[role]]);
  }
}

void ob_study_predict(ob_study *study, size_t sample, const ob_runs *runs) {
  const ob_labels *labels = &study->labels;
  if (!labels->classes) return;
  ob_quant_record *record = study->record;
  const ob_pairing *output = &study->outputs[study->predicting_output];
  ob_arena scratch = {0};
  ob_array scores[OB_ROLES] = {
      ob_subject_reals(&study->quantised, runs->quantised, output->tensor, &scratch),
      ob_subject_reals(&study->real, runs->real, output->partner, &scratch)};
  size_t width = width_of(study, output, runs->real), count = labels->rows * width;
  bool is_probability = comes_from(study, output->partner, "logistic");
  bool fits = width && (width > 1 ? width : 2) == labels->classes &&
              ob_array_count(&scores[0]) == count && ob_array_count(&scores[1]) == count;
  for (size_t row = 0; fits && row < labels->rows; row++) {
    size_t classes[OB_ROLES];
    int64_t truth = labels->truths ? labels->truths[sample * labels->rows + row] : OB_UNLABELLED;
    for (ob_role role = 0; role < OB_ROLES; role++) {
      classes[role] = pick((const float *)scores[role].data + row * width, width, is_probability);
      record->correct[role] += (int64_t)classes[role] == truth;
    }
    record->predictions++;
    record->labelled += truth != OB_UNLABELLED;
    if (classes[OB_ROLE_TARGET] != classes[OB_ROLE_REF]) count_flip(study, sample, classes);
  }
  ob_arena_clear(&scratch);
}
