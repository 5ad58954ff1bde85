#include "oracle/transformer/heads.h"

#include <math.h>
#include <string.h>

#include "oracle/limits.h"

enum { ROTATION_ROUNDINGS = 2 };

static size_t element_count(const ob_heads *heads) {
  return ob_heads_row(heads, heads->batches, 0, 0);
}

ob_shape ob_heads_shape(const ob_heads *heads) {
  return (ob_shape){4,
                    {(int64_t)heads->batches, (int64_t)heads->count, (int64_t)heads->length,
                     (int64_t)heads->width}};
}

ob_error *ob_heads_read(const ob_call *call, const ob_operand *operand, int64_t count,
                        ob_heads *out_heads) {
  OB_REQUIRE(operand && ob_dtype_is_numeric(operand->array.dtype),
             "an operand is absent or not numeric");
  const ob_shape *shape = &operand->array.shape;
  if (shape->rank == 5) return ob_fail(OB_ERROR_UNSUPPORTED, "heads packed into five dimensions");
  OB_REQUIRE(shape->rank == 3 || shape->rank == 4, "an operand has neither rank 3 nor 4");
  ob_heads whole = {(size_t)shape->dims[0], shape->rank == 4 ? (size_t)shape->dims[1] : 1,
                    (size_t)shape->dims[shape->rank - 2], (size_t)shape->dims[shape->rank - 1],
                    ob_call_reals(call, operand)};
  OB_REQUIRE(whole.count && whole.width, "an operand has no heads or no features");
  if (shape->rank == 3) return ob_heads_split(call, &whole, 0, whole.width, count, out_heads);
  *out_heads = whole;
  return NULL;
}

ob_error *ob_heads_like(const ob_call *call, const ob_heads *like, size_t length,
                        ob_heads *out_heads) {
  ob_heads made = *like;
  made.length = length;
  ob_shape shape = ob_heads_shape(&made);
  OB_TRY(ob_limit_result(call, &shape));
  made.values = OB_NEW(call->arena, double, element_count(&made));
  if (like->sizes) made.sizes = OB_NEW(call->arena, double, element_count(&made));
  *out_heads = made;
  return NULL;
}

static void copy_run(ob_heads *into, size_t to, const ob_heads *from, size_t at, size_t count) {
  memcpy(&into->values[to], &from->values[at], count * sizeof(double));
  if (into->sizes && from->sizes)
    memcpy(&into->sizes[to], &from->sizes[at], count * sizeof(double));
}

ob_error *ob_heads_split(const ob_call *call, const ob_heads *tokens, size_t first, size_t features,
                         int64_t count, ob_heads *out_heads) {
  OB_REQUIRE(tokens->count == 1 && count > 0 && features > 0 && features % (size_t)count == 0 &&
                 first <= tokens->width && features <= tokens->width - first,
             "its features don't divide into its heads");
  ob_heads like = *tokens;
  like.count = (size_t)count;
  like.width = features / like.count;
  OB_TRY(ob_heads_like(call, &like, like.length, out_heads));
  for (size_t token = 0; token < like.batches * like.length; token++)
    for (size_t head = 0; head < like.count; head++)
      copy_run(out_heads, ob_heads_row(&like, token / like.length, head, token % like.length),
               tokens, token * tokens->width + first + head * like.width, like.width);
  return NULL;
}

void ob_heads_place(ob_heads *into, size_t batch, size_t first, const ob_heads *from,
                    size_t count) {
  for (size_t head = 0; count && head < into->count; head++)
    copy_run(into, ob_heads_row(into, batch, head, first), from, ob_heads_row(from, batch, head, 0),
             count * from->width);
}

ob_error *ob_heads_check_cache(const ob_heads *past, const ob_heads *heads) {
  OB_REQUIRE(past->batches == heads->batches && past->count == heads->count &&
                 past->width == heads->width,
             "its cache does not fit its keys and values");
  return NULL;
}

ob_error *ob_heads_prepend(const ob_call *call, const ob_heads *past, ob_heads *heads) {
  OB_TRY(ob_heads_check_cache(past, heads));
  ob_heads fresh = *heads;
  OB_TRY(ob_heads_like(call, &fresh, past->length + fresh.length, heads));
  for (size_t batch = 0; heads->length && batch < fresh.batches; batch++) {
    ob_heads_place(heads, batch, 0, past, past->length);
    ob_heads_place(heads, batch, past->length, &fresh, fresh.length);
  }
  return NULL;
}

static void start_sizes(const ob_call *call, ob_heads *heads, double roundings) {
  heads->roundings += roundings;
  if (heads->sizes) return;
  heads->sizes = OB_NEW(call->arena, double, element_count(heads));
  for (size_t i = 0; i < element_count(heads); i++) heads->sizes[i] = fabs(heads->values[i]);
}

void ob_heads_add_bias(const ob_call *call, ob_heads *heads, const double *bias) {
  start_sizes(call, heads, 1);
  for (size_t row = 0, at = 0; at < element_count(heads); row++) {
    const double *own = &bias[row / heads->length % heads->count * heads->width];
    for (size_t i = 0; i < heads->width; i++, at++) {
      heads->values[at] += own[i];
      heads->sizes[at] += fabs(own[i]);
    }
  }
}

static void rotate_pair(ob_heads *heads, size_t a, size_t b, double cosine, double sine) {
  double x = heads->values[a], y = heads->values[b];
  double x_size = heads->sizes[a], y_size = heads->sizes[b];
  heads->values[a] = x * cosine - y * sine;
  heads->values[b] = x * sine + y * cosine;
  heads->sizes[a] = x_size * fabs(cosine) + y_size * fabs(sine);
  heads->sizes[b] = x_size * fabs(sine) + y_size * fabs(cosine);
}

// The tables can be far longer than the sequence, so only the rows in use are read.
static double table_value(const ob_operand *table, size_t index) {
  return (ob_array_real(&table->array, index) - (double)ob_zero_point(&table->quant)) *
         ob_scale(&table->quant);
}

ob_error *ob_heads_rotate(const ob_call *call, const ob_rotation *rotation, ob_heads *heads) {
  const ob_operand *cosines = rotation->cosines, *sines = rotation->sines;
  OB_REQUIRE(cosines && sines && ob_dtype_is_numeric(cosines->array.dtype) &&
                 ob_dtype_is_numeric(sines->array.dtype) && cosines->array.shape.rank >= 2 &&
                 ob_shape_equal(&cosines->array.shape, &sines->array.shape),
             "it needs tables of cosines and sines of one shape");
  if (cosines->quant.count > 1 || sines->quant.count > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "tables of angles with several scales");
  const ob_shape *shape = &cosines->array.shape;
  size_t stride = (size_t)shape->dims[shape->rank - 1],
         rows = ob_shape_span(shape, 0, shape->rank - 1);
  size_t pairs = rotation->pairs ? rotation->pairs : stride;
  OB_REQUIRE(pairs <= stride && 2 * pairs <= heads->width, "its tables don't fit its heads");
  start_sizes(call, heads, ROTATION_ROUNDINGS);
  size_t step = rotation->is_interleaved ? 2 : 1, gap = rotation->is_interleaved ? 1 : pairs;
  for (size_t token = 0; token < heads->batches * heads->length; token++) {
    OB_REQUIRE((uint64_t)rotation->rows[token] < rows, "a position is outside its tables");
    for (size_t pair = 0; pair < pairs; pair++) {
      size_t entry = (size_t)rotation->rows[token] * stride + pair;
      double cosine = table_value(cosines, entry), sine = table_value(sines, entry);
      for (size_t head = 0; head < heads->count; head++) {
        size_t at =
            ob_heads_row(heads, token / heads->length, head, token % heads->length) + pair * step;
        rotate_pair(heads, at, at + gap, cosine, sine);
      }
    }
  }
  return NULL;
}

ob_error *ob_result_bounded(ob_call *call, size_t output, const ob_shape *shape, double terms) {
  const ob_tensor *tensor = call->outputs[output].tensor;
  OB_REQUIRE(ob_dtype_is_float(tensor->dtype) || tensor->quant.count,
             "output %zu is neither float nor quantised", output);
  OB_TRY(ob_result_real(call, output, shape));
  call->outputs[output].terms = terms;
  ob_result_slack(call, output);
  return NULL;
}

ob_error *ob_heads_deliver(ob_call *call, size_t output, const ob_heads *heads, bool merges) {
  if (output >= call->output_count) return NULL;
  ob_shape shape = ob_heads_shape(heads);
  if (merges) shape = (ob_shape){3, {shape.dims[0], shape.dims[2], shape.dims[1] * shape.dims[3]}};
  OB_TRY(ob_result_bounded(call, output, &shape, heads->roundings + 1));
  ob_result *result = &call->outputs[output];
  ob_heads into = {.values = result->reals, .sizes = result->error_scale};
  for (size_t row = 0; row * heads->width < element_count(heads); row++) {
    size_t position = row % heads->length, head = row / heads->length % heads->count;
    size_t batch = row / heads->length / heads->count;
    size_t place = merges ? (batch * heads->length + position) * heads->count + head : row;
    copy_run(&into, place * heads->width, heads, row * heads->width, heads->width);
  }
  return NULL;
}

ob_error *ob_read_lengths(const ob_call *call, const ob_operand *operand, size_t count, int64_t low,
                          int64_t high, int64_t **out_lengths) {
  OB_REQUIRE(operand && ob_dtype_is_integer(operand->array.dtype) &&
                 ob_array_count(&operand->array) == count,
             "it needs %zu lengths or positions", count);
  int64_t *lengths = *out_lengths = OB_NEW(call->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    lengths[i] = ob_array_integer(&operand->array, i);
    OB_REQUIRE(lengths[i] >= low && lengths[i] <= high, "a length or a position is out of range");
  }
  return NULL;
}
