#include "data/domain.h"

#include <math.h>

#include "data/shapes.h"
#include "data/survey.h"

enum { PLAIN_INTEGER_SPAN = 100, PHOTO_SIDE = 64, DEEP_CONVOLUTIONS = 8 };

static bool is_factor(const ob_tensor *input) {
  return ob_dtype_is_float(input->dtype) && ob_shape_count(&input->shape) <= 4 &&
         !ob_tensor_is_dynamic(input) && !input->is_shapeless &&
         (strcasestr(input->name, "scale") || strcasestr(input->name, "speed") ||
          strcasestr(input->name, "temperature"));
}

// The real range to draw from if no op objects.
static void usual_range(ob_survey *found, double *low, double *high) {
  const ob_tensor *input = found->input;
  const ob_dtype_info *type = &ob_dtypes[input->dtype];
  if (input->quant.count) {
    ob_real_range(input, low, high);
    bool overlaps = found->expected_low < *high && found->expected_high > *low;
    if (type->size > 1 && found->domain.is_expected && overlaps) // most of it would saturate
      *low = fmax(*low, found->expected_low), *high = fmin(*high, found->expected_high);
  } else if (type->size == 1 && !type->format) {
    *low = (double)ob_dtype_min(input->dtype, input->bits);
    *high = (double)ob_dtype_max(input->dtype, input->bits);
  } else if (found->domain.is_expected) {
    *low = found->expected_low, *high = found->expected_high;
  } else if (is_factor(input)) {
    *low = found->low = fmax(found->low, 0.5), *high = 1.5;
  } else if (type->format) {
    *low = -1, *high = 1;
  } else if (found->is_looped) {
    *low = 1, *high = 8; // it may count the trips
  } else {
    *low = type->min < 0 ? -PLAIN_INTEGER_SPAN : 0, *high = PLAIN_INTEGER_SPAN;
  }
}

static void settle(ob_survey *found) {
  const ob_tensor *input = found->input;
  const ob_dtype_info *type = &ob_dtypes[input->dtype];
  ob_domain *domain = &found->domain;
  double low, high;
  usual_range(found, &low, &high);
  double span = high - low;
  if (domain->role != OB_ROLE_VALUES && isfinite(found->high - found->low)) {
    low = found->low, high = found->high;
  } else if (high <= found->low) {
    low = found->low, high = fmin(low + span, found->high);
  } else if (low >= found->high) {
    high = found->high, low = fmax(high - span, found->low);
  } else {
    low = fmax(low, found->low), high = fmin(high, found->high);
  }

  if (input->quant.count) {
    double scale = input->quant.scales[0];
    domain->zero = (double)input->quant.zero_points[0];
    low = scale > 0 ? low / scale + domain->zero : (double)type->min;
    high = scale > 0 ? high / scale + domain->zero : (double)type->max;
  }
  if (!type->format) { // the slack undoes the rounding of the division above
    low = fmin(fmax(ceil(low - 1e-6), (double)type->min), (double)type->max);
    high = fmax(fmin(floor(high + 1e-6), (double)type->max), low);
  }
  domain->low = low + 0; // not -0
  domain->is_unbounded = type->format && found->low == -INFINITY && found->high == INFINITY;
  domain->is_complete =
      !type->format && (type->size == 1 || input->quant.count || domain->role != OB_ROLE_VALUES);
  domain->high = high;
  if (found->is_divisor) domain->gap = type->format ? (high - low) / 16 : 1;
}

// Outside the range that it was trained on, a deep network's values can grow a hundredfold and
// overflow fp16, as no real picture makes them. 0 to 1 lies within every usual range of pixels.
static bool takes_photographs(const ob_graph *graph, const ob_shape *shape) {
  ob_image_layout layout;
  if (!ob_image_layout_of(shape, &layout) || layout.channels < 0 ||
      shape->dims[layout.channels] < 3 || shape->dims[layout.height] < PHOTO_SIDE ||
      shape->dims[layout.width] < PHOTO_SIDE)
    return false;
  size_t convolutions = 0;
  for (size_t n = 0; n < graph->node_count; n++)
    convolutions += ob_is_kind(&graph->nodes[n], "conv_2d");
  return convolutions >= DEEP_CONVOLUTIONS;
}

// The length of the first other input: its longest dynamic axis but the batch, or its last.
static int64_t length_of_data(const ob_survey *found, size_t input) {
  size_t other = input ? 0 : 1;
  if (other >= found->entry->input_count || found->shapes[other].rank < 2) return 0;
  const ob_shape *shape = &found->shapes[other];
  const ob_shape *signature = &found->entry->tensors[found->entry->inputs[other]].signature;
  int64_t length = 0;
  for (int axis = 1; axis < signature->rank; axis++)
    if (signature->dims[axis] < 0 && shape->dims[axis] > length) length = shape->dims[axis];
  return length ? length : shape->dims[shape->rank - 1];
}

// For an integer whose readers have told nothing.
static void go_by_name(ob_survey *found, size_t input) {
  const char *name = found->input->name;
  bool is_short = found->shapes[input].rank <= 1;
  if (strcasestr(name, "mask")) {
    found->domain.role = OB_ROLE_MASK;
    found->low = 0, found->high = 1;
  } else if (is_short && (strcasecmp(name, "sr") == 0 || strcasestr(name, "sample_rate") ||
                          strcasestr(name, "sampling_rate"))) {
    ob_survey_fix(found, OB_SPEECH_RATE, "the usual sample rate of speech");
  } else if (is_short && !found->is_looped &&
             (strcasestr(name, "length") || strcasestr(name, "_len")) &&
             length_of_data(found, input)) {
    ob_survey_fix(found, length_of_data(found, input), "the length of the data");
  }
}

ob_domain ob_domain_of(const ob_model *model, size_t graph, const ob_shape *shapes, size_t input) {
  const ob_graph *entry = &model->graphs[graph];
  const ob_tensor *tensor = &entry->tensors[entry->inputs[input]];
  ob_survey found = {model, entry, shapes, tensor, .low = -INFINITY, .high = INFINITY};
  ob_survey_walk(&found, entry, entry->inputs[input], (ob_reach){true, 1, 0});
  if (found.domain.role == OB_ROLE_VALUES && ob_is_plain_integer(tensor) &&
      ob_dtypes[tensor->dtype].size > 1)
    go_by_name(&found, input);
  settle(&found);
  if (found.domain.is_unbounded && !found.domain.is_expected &&
      takes_photographs(entry, &shapes[input]))
    found.domain.low = 0, found.domain.is_unbounded = false;
  return found.domain;
}
