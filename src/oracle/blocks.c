#include "oracle/blocks.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/bounds.h"

typedef struct writing {
  const ob_block_job *job;
  const ob_result *result;
  bool wants_bounds;
} writing;

static void write_range(void *context, size_t first, size_t count) {
  const writing *work = context;
  const ob_result *result = work->result;
  double passing[OB_BLOCK];
  for (size_t end = first + count; first < end; first += OB_BLOCK) {
    ob_block block = {first, end - first < OB_BLOCK ? end - first : OB_BLOCK,
                      result->reals ? result->reals + first : passing,
                      work->wants_bounds ? result->error_scale + first : NULL,
                      result->slack ? result->slack + first : NULL};
    work->job->define(work->job->context, &block);
    if (result->reals) continue;
    char *stored = (char *)result->array.data + first * ob_dtypes[result->array.dtype].size;
    ob_result_round(&(ob_result){
        result->tensor, {result->array.dtype, {1, {(int64_t)block.count}}, stored}, passing});
  }
}

ob_error *ob_write_blocks(ob_call *call, const ob_shape *shape, const ob_block_job *job) {
  const ob_rule *only = call->outputs[0].tensor->quant.count <= 1 ? ob_call_only_rule(call) : NULL;
  OB_TRY((only ? ob_result_exact_raw : ob_result_real_raw)(call, 0, shape));
  if (only && only != &ob_rule_definition) return NULL;
  ob_result *result = &call->outputs[0];
  result->terms = job->terms;
  writing work = {job, result, call->wants_bounds && !only};
  if (work.wants_bounds && job->has_slack)
    result->slack = OB_NEW_RAW(call->arena, double, ob_shape_count(shape));
  ob_parallel_for(ob_shape_count(shape), 2, write_range, &work);
  return NULL;
}

OB_VECTORISED bool ob_holds_ordinary_floats(const ob_array *array) {
  if (array->dtype != OB_FLOAT32) return false;
  const float *values = array->data;
  uint32_t unusual = 0;
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    float size = fabsf(values[i]);
    unusual |= !((size < OB_ORDINARY_LIMIT) & ((size >= FLT_MIN) | (size == 0)));
  }
  return !unusual;
}

bool ob_holds_ordinary_bytes(const ob_operand *operand) {
  ob_dtype dtype = operand->array.dtype;
  float scale = ob_scale(&operand->quant);
  int64_t zero = ob_zero_point(&operand->quant);
  return (dtype == OB_INT8 || dtype == OB_UINT8) && operand->quant.count == 1 && scale >= FLT_MIN &&
         scale < OB_ORDINARY_LIMIT / 1024 && zero > -512 && zero < 512;
}

OB_VECTORISED void ob_read_block(const ob_array *array, const ob_quant *quant, size_t first,
                                 size_t count, double *restrict out_reals) {
  if (array->dtype == OB_FLOAT32) {
    const float *values = (const float *)array->data + first;
    for (size_t i = 0; i < count; i++) out_reals[i] = values[i];
    return;
  }
  if (array->dtype == OB_FLOAT64) {
    memcpy(out_reals, (const double *)array->data + first, count * sizeof *out_reals);
    return;
  }
  const uint8_t *bytes = (const uint8_t *)array->data + first;
  int sign = array->dtype == OB_INT8 ? 128 : 0;
  size_t run = quant->count <= 1 ? first + count + 1
               : quant->block_size
                   ? quant->block_size
                   : ob_shape_span(&array->shape, quant->axis + 1, array->shape.rank);
  if (!count) return;
  size_t c = ob_quant_channel(quant, &array->shape, first), left = run - first % run;
  for (size_t at = 0, end; at < count; at = end, left = run) {
    end = at + left < count ? at + left : count;
    double zero = quant->count ? (double)quant->zero_points[c] : 0;
    double scale = quant->count ? quant->scales[c] : 1;
    for (size_t i = at; i < end; i++) out_reals[i] = (((bytes[i] ^ sign) - sign) - zero) * scale;
    if (++c == quant->count) c = 0;
  }
}

double *ob_real_values(ob_arena *arena, const ob_array *array, const ob_quant *quant) {
  bool is_bytes = array->dtype == OB_INT8 || array->dtype == OB_UINT8;
  if (!is_bytes && array->dtype != OB_FLOAT32) return ob_dequantize(arena, array, quant);
  double *reals = OB_NEW_RAW(arena, double, ob_array_count(array));
  ob_read_block(array, quant, 0, ob_array_count(array), reals);
  return reals;
}

OB_VECTORISED void ob_clamp_block(double *values, size_t count, double low, double high) {
  for (size_t i = 0; i < count; i++)
    values[i] = values[i] < low ? low : values[i] > high ? high : values[i];
}
