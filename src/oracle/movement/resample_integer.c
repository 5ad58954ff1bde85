// How integer kernels interpolate plain integers linearly, along two neighbouring axes.
#include "oracle/fixed_point.h"
#include "oracle/movement/resample.h"

enum { ONE = 1024 }; // as a fixed-point weight

typedef struct neighbours {
  size_t pixels[2];
  float weights[2];
} neighbours;

static neighbours *find_neighbours(const ob_call *call, int axis, bool is_fixed) {
  const ob_resample *resample = call->memo;
  const ob_resample_axis *along = &resample->axes[axis];
  neighbours *all = OB_NEW(call->arena, neighbours, (size_t)along->count);
  for (int64_t i = 0; i < along->count; i++) {
    float position = (float)ob_resample_position(resample, axis, i).in_float32,
          last = (float)(along->size - 1);
    position = fminf(fmaxf(position, 0), last);
    if (is_fixed) position = floorf(position * ONE) / ONE;
    float low = floorf(position), high = fminf(low + 1, last);
    all[i] = (neighbours){{(size_t)low, (size_t)high}, {0.5F, 0.5F}};
    if (low == high) continue;
    all[i].weights[0] = high - position;
    all[i].weights[1] = position - low;
  }
  return all;
}

// y = trunc(sum of (wx * wy) * pixel), row by row: in float32, or exactly with weights in 1024ths.
static ob_error *apply_truncating(ob_call *call, const ob_rule *rule) {
  const ob_resample *resample = call->memo;
  const ob_shape *shape = &resample->shape;
  bool is_fixed = rule->variant;
  int axis = shape->rank - 2 - is_fixed;
  OB_TRY(ob_result_exact(call, 0, shape));
  const int64_t *pixels = ob_widen(call->arena, &call->inputs[0].array);
  const neighbours *rows = find_neighbours(call, axis, is_fixed),
                   *columns = find_neighbours(call, axis + 1, is_fixed);
  size_t inner = ob_shape_span(shape, axis + 2, shape->rank);
  size_t height = (size_t)resample->axes[axis].size, width = (size_t)resample->axes[axis + 1].size;
  size_t row_count = (size_t)shape->dims[axis], column_count = (size_t)shape->dims[axis + 1];
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++) {
    size_t line = i / inner / column_count;
    const neighbours *row = &rows[line % row_count], *column = &columns[i / inner % column_count];
    double sum = 0;
    for (int corner = 0; corner < 4; corner++) {
      size_t at = (line / row_count * height + row->pixels[corner / 2]) * width +
                  column->pixels[corner % 2];
      float weight = column->weights[corner % 2] * row->weights[corner / 2],
            pixel = (float)pixels[at * inner + i % inner];
      sum = is_fixed ? sum + (double)weight * pixel : (float)sum + weight * pixel;
    }
    ob_array_set_real(&call->outputs[0].array, i, trunc(sum));
  }
  return NULL;
}

static const ob_rule in_float = {"float32-truncated",
                                 "interpolates in float32 and cuts the fraction off",
                                 OB_REQUANT_ROUNDING, apply_truncating, false};
static const ob_rule in_fixed_point = {"10-bit-weights-truncated",
                                       "cuts its weights to 1024ths, and the result's fraction off",
                                       OB_REQUANT_ROUNDING, apply_truncating, true};

static bool resizes_only(const ob_resample *resample, int first) {
  bool keeps_others = first >= 0;
  for (int axis = 0; axis < resample->shape.rank; axis++)
    keeps_others &= axis == first || axis == first + 1 || ob_resample_keeps_axis(resample, axis);
  return keeps_others;
}

void ob_resample_offer_integer_rules(ob_call *call) {
  const ob_resample *resample = call->memo;
  int rank = resample->shape.rank;
  if (resample->filter != OB_FILTER_LINEAR || resample->coordinates == OB_REGION ||
      ob_node_integer(call->node, "antialias", 0))
    return;
  if (resizes_only(resample, rank - 2))
    ob_call_offer(call, &in_float, OB_ORT);
  else if (rank == 4 && resizes_only(resample, 1) &&
           ob_dtypes[call->inputs[0].array.dtype].size == 1)
    ob_call_offer(call, &in_fixed_point, OB_ORT);
}
