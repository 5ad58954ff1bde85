// Normalisations by a group's mean and variance, and their bound.
#include "oracle/sequence/norm.h"

#include <math.h>

enum { MEAN_OUTPUT = 1, INVERSE_OUTPUT, SUM_OUTPUT };
enum { ADDEND_ROUNDINGS = 2 };

// Squares below this may vanish in float32.
static const double SMALLEST_SQUARE = 0x1p-110;
static const double STEEPEST_SWISH = 1.1;

typedef struct statistics {
  double mean, variance, divisor;
  double mean_scale;    // the mean's error scale
  double divisor_scale; // the divisor's, relative to it
  double divisor_slack; // the same, for the formula that cancels
  bool is_unspecified;
} statistics;

static double divisor_of(const ob_norm *norm, double variance) {
  return norm->adds_epsilon_to_root ? sqrt(variance) + norm->epsilon
                                    : sqrt(variance + norm->epsilon);
}

static double scaled(const ob_norm *norm, size_t index, double normal) {
  return normal * (norm->gains ? norm->gains[index] : 1) + (norm->shifts ? norm->shifts[index] : 0);
}

static double activated(const ob_norm *norm, double y) {
  return norm->has_swish ? y / (1 + exp(-y)) : y;
}

double ob_norm_apply(const ob_norm *norm, size_t index, double mean, double variance) {
  return activated(norm,
                   scaled(norm, index, (norm->values[index] - mean) / divisor_of(norm, variance)));
}

static double terms_of(const ob_norm *norm) {
  return (double)norm->group_size + OB_NORM_ROUNDINGS;
}

// A few roundings of one value, as an error scale. Short formats count only the root of the terms.
static double few(const ob_norm *norm, double roundings) {
  return fmin(1, roundings / sqrt(terms_of(norm)));
}

static double statistics_roundoff(const ob_call *call) {
  bool is_double = call->outputs[0].tensor->dtype == OB_FLOAT64 &&
                   !ob_node_integer(call->node, "float32_statistics", 0);
  return ob_float_roundoff(is_double ? &ob_fp64 : &ob_fp32);
}

// In units of terms * roundoff, the variance is off by the variance if taken in two passes, by
// deviation * rms by Welford's update, and by 3 rms^2 as the mean of squares less the squared mean.
static statistics measure(const ob_norm *norm, size_t group, double roundoff) {
  double count = (double)norm->group_size, sum = 0, sizes = 0, squares = 0, addends = 0;
  for (size_t i = 0; i < norm->group_size; i++) {
    size_t at = ob_norm_member(norm, group, i);
    sum += norm->values[at];
    sizes += fabs(norm->values[at]);
    if (norm->addends) addends += norm->addends[at] * norm->addends[at];
  }
  statistics found = {norm->is_centred ? sum / count : 0};
  for (size_t i = 0; i < norm->group_size; i++) {
    double distance = norm->values[ob_norm_member(norm, group, i)] - found.mean;
    squares += distance * distance;
  }
  found.variance = squares / count;
  found.divisor = divisor_of(norm, found.variance);
  double power = found.variance + found.mean * found.mean, squared = found.divisor * found.divisor;
  double blur = few(norm, ADDEND_ROUNDINGS) * sqrt(addends / count);
  found.mean_scale = norm->is_centred ? sizes / count + blur : 0;
  found.divisor_scale =
      (sqrt(found.variance * power) / 2 + blur * sqrt(found.variance)) / squared + few(norm, 1);
  if (norm->is_centred)
    found.divisor_slack =
        fmin(3 * terms_of(norm) * roundoff * power / squared, OB_HARMLESS_LOSS) / 2;
  bool is_double = roundoff < ob_float_roundoff(&ob_fp32);
  found.is_unspecified =
      squared == 0 || (!is_double && (squared < SMALLEST_SQUARE || power * count > ob_fp32.max));
  return found;
}

// Doubles that take their statistics in float32 have that format's error as slack.
static double narrowing(const ob_call *call, const ob_norm *norm, size_t output) {
  bool is_narrowed = call->outputs[output].tensor->dtype == OB_FLOAT64 &&
                     ob_node_integer(call->node, "float32_statistics", 0);
  return is_narrowed ? terms_of(norm) * ob_float_roundoff(&ob_fp32) : 0;
}

static void define_group(ob_call *call, const ob_norm *norm, size_t group,
                         const statistics *found) {
  ob_result *result = &call->outputs[0];
  double once = few(norm, 1), narrowed = narrowing(call, norm, 0), inverse = 1 / found->divisor;
  double slope = norm->has_swish ? STEEPEST_SWISH : 1, added = few(norm, ADDEND_ROUNDINGS);
  for (size_t i = 0; i < norm->group_size; i++) {
    size_t at = ob_norm_member(norm, group, i);
    double normal = (norm->values[at] - found->mean) * inverse, y = scaled(norm, at, normal);
    result->reals[at] = activated(norm, y);
    if (!call->wants_bounds) continue;
    // A kernel may fold everything into one scale and shift, which rounds the value uncentred.
    double own = once * fabs(norm->values[at]) + (norm->addends ? added * norm->addends[at] : 0);
    double gain = slope * (norm->gains ? fabs(norm->gains[at]) : 1);
    double scale =
        gain * ((found->mean_scale + own) * inverse + fabs(normal) * found->divisor_scale) +
        once * ((norm->shifts ? fabs(norm->shifts[at]) : 0) + (norm->has_swish ? fabs(y) : 0));
    result->error_scale[at] = scale;
    result->slack[at] = found->is_unspecified
                            ? INFINITY
                            : gain * fabs(normal) * found->divisor_slack + narrowed * scale;
  }
}

static ob_error *start(ob_call *call, const ob_norm *norm, size_t output, const ob_shape *shape) {
  const ob_tensor *tensor = call->outputs[output].tensor;
  OB_REQUIRE(ob_dtype_is_float(tensor->dtype) || tensor->quant.count,
             "output %zu is neither float nor quantised", output);
  OB_TRY(ob_result_real(call, output, shape));
  call->outputs[output].terms = terms_of(norm);
  ob_result_slack(call, output);
  return NULL;
}

static void store_statistic(ob_call *call, const ob_norm *norm, size_t output, size_t group,
                            const statistics *found, bool is_mean) {
  ob_result *result = &call->outputs[output];
  result->reals[group] = is_mean ? found->mean : 1 / found->divisor;
  result->error_scale[group] = is_mean ? found->mean_scale : found->divisor_scale / found->divisor;
  result->slack[group] = narrowing(call, norm, output) * result->error_scale[group] +
                         (is_mean ? 0 : found->divisor_slack / found->divisor);
  if (found->is_unspecified || norm->group_size == 0) result->slack[group] = INFINITY;
}

// Outputs 1 to `statistic_count` are the mean and the inverse divisor, or the latter alone.
static ob_error *define(ob_call *call, const ob_norm *norm, size_t statistic_count, bool has_mean) {
  OB_TRY(start(call, norm, 0, &norm->shape));
  for (size_t i = 1; i <= statistic_count; i++)
    OB_TRY(start(call, norm, i, &norm->statistics_shape));
  double roundoff = statistics_roundoff(call);
  for (size_t group = 0; group < norm->group_count; group++) {
    if (!norm->group_size && !statistic_count) break;
    statistics found = measure(norm, group, roundoff);
    define_group(call, norm, group, &found);
    for (size_t i = 1; i <= statistic_count; i++)
      store_statistic(call, norm, i, group, &found, has_mean && i == MEAN_OUTPUT);
  }
  return NULL;
}

static ob_error *define_sum(ob_call *call, const ob_norm *norm, size_t output) {
  if (output >= call->output_count) return NULL;
  OB_TRY(start(call, norm, output, &norm->shape));
  ob_result *result = &call->outputs[output];
  result->terms = ADDEND_ROUNDINGS;
  for (size_t i = 0, count = ob_shape_count(&norm->shape); i < count; i++) {
    result->reals[i] = norm->values[i];
    result->error_scale[i] = norm->addends ? norm->addends[i] : 0;
  }
  return NULL;
}

// Further outputs: the mean, the inverse divisor, and the sum that was normalised. An `rms_norm`
// without a residual has no place for the mean.
static ob_error *compute_normalize(ob_call *call) {
  ob_norm norm;
  OB_TRY(ob_norm_decode(call->node, call->inputs, call->input_count, call->arena, &norm));
  bool has_mean = norm.is_centred || norm.addends;
  size_t most = !norm.statistics_shape.rank ? 0 : has_mean ? INVERSE_OUTPUT : 1;
  OB_TRY(define(call, &norm, call->output_count <= most ? call->output_count - 1 : most, has_mean));
  return define_sum(call, &norm, SUM_OUTPUT);
}

// Further outputs: how many tokens of each sequence the mask keeps, and the embeddings' sum.
static ob_error *compute_embed_layer_norm(ob_call *call) {
  enum { MASK = 8, KEPT_OUTPUT = 1, EMBEDDING_OUTPUT };
  ob_norm norm;
  OB_TRY(ob_norm_decode(call->node, call->inputs, call->input_count, call->arena, &norm));
  OB_TRY(define(call, &norm, 0, false));
  if (call->output_count <= KEPT_OUTPUT) return NULL;
  const ob_operand *mask = ob_call_optional(call, MASK);
  OB_REQUIRE(!mask || ob_shape_equal(&mask->array.shape, &call->inputs[0].array.shape),
             "its mask does not fit its input");
  OB_REQUIRE(call->outputs[KEPT_OUTPUT].tensor->dtype == OB_INT32, "its counts are not int32");
  OB_TRY(ob_result_exact(call, KEPT_OUTPUT, &(ob_shape){1, {norm.shape.dims[0]}}));
  int32_t *kept = call->outputs[KEPT_OUTPUT].array.data;
  for (size_t i = 0; mask && i < ob_array_count(&mask->array); i++)
    kept[i / (size_t)norm.shape.dims[1]] += ob_array_integer(&mask->array, i) == 1;
  return define_sum(call, &norm, EMBEDDING_OUTPUT);
}

const ob_op ob_norm_ops[] = {
    {"layer_norm", compute_normalize, 1, 1, OB_ACCUMULATION_ORDER},
    {"rms_norm", compute_normalize, 1, 1, OB_ACCUMULATION_ORDER},
    {"group_norm", compute_normalize, 1, 1, OB_ACCUMULATION_ORDER},
    {"instance_norm", compute_normalize, 1, 1, OB_ACCUMULATION_ORDER},
    {"mean_variance_norm", compute_normalize, 1, 1, OB_ACCUMULATION_ORDER},
    {"embed_layer_norm", compute_embed_layer_norm, 4, 1, OB_ACCUMULATION_ORDER},
    {0},
};
