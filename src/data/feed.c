#include "data/feed.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "data/convert.h"
#include "data/sizes.h"

typedef enum treatment { UNCHANGED, RAW, RAW_FLOATS, QUANTISED, CAST, BATCH } treatment;

typedef struct file {
  ob_npy npy; // of an image, only the entry
  size_t first, samples;
} file;

static const file *file_of(const ob_feed *feed, size_t index) {
  const file *files = (const file *)feed->files.data;
  size_t low = 0, high = feed->files.size / sizeof *files;
  while (high - low > 1) {
    size_t middle = low + (high - low) / 2;
    *(files[middle].first <= index ? &low : &high) = middle;
  }
  return &files[low];
}

static void note(ob_feed *feed, treatment what) {
  feed->treatments |= 1U << what;
}

static bool was(const ob_feed *feed, treatment what) {
  return feed->treatments >> what & 1;
}

static const char *expectation(const ob_feed *feed, ob_arena *arena) {
  return ob_arena_format(arena, "input %s takes %s %s%s%s", feed->name,
                         ob_dtypes[feed->tensor->dtype].name, ob_shape_text(arena, &feed->pattern),
                         feed->shaped_by ? ", as set by " : "",
                         feed->shaped_by ? feed->shaped_by : "");
}

static ob_error *adopt_shape(ob_feed *feed, const ob_shape *shape, const ob_entry *entry,
                             ob_arena *arena) {
  if (ob_shape_equal(shape, &feed->pattern)) return NULL;
  feed->shaped_by = ob_entry_place(entry, arena);
  OB_TRY(ob_error_context(ob_sample_shape_check(shape), "%s", feed->shaped_by));
  feed->pattern = *shape;
  return NULL;
}

static ob_error *wrong_shape(const ob_feed *feed, const ob_npy *npy, ob_arena *arena) {
  ob_error *error =
      ob_fail(OB_ERROR_DATA, "%s has the shape %s, but %s", ob_entry_place(npy->entry, arena),
              ob_shape_text(arena, &npy->shape), expectation(feed, arena));
  static const char *const moves[] = {"its channels come first: save numpy.moveaxis(x, -3, -1)",
                                      "its channels come last: save numpy.moveaxis(x, -1, -3)"};
  ob_shape moved = npy->shape;
  ob_fit fit;
  for (size_t turn = 0; moved.rank >= 3 && turn < OB_COUNT(moves); turn++) {
    int64_t *last = moved.dims + moved.rank - 3, first = last[0];
    last[0] = last[1], last[1] = last[2], last[2] = first;
    if (ob_shape_fit(&moved, &feed->pattern, 0, &fit))
      return ob_error_hint(error, "%s", moves[turn]);
  }
  if (feed->shaped_by && ob_shape_fit(&npy->shape, &feed->tensor->signature, 0, &fit))
    return ob_error_hint(error, "the samples of one run share a shape: give this one its own run");
  const char *shape = ob_shape_text(arena, &feed->pattern);
  return ob_error_hint(error, "save an array of the shape %s, or Nx%s for N samples", shape, shape);
}

static ob_error *check_type(ob_feed *feed, const ob_npy *npy, ob_arena *arena) {
  const ob_tensor *tensor = feed->tensor;
  if (tensor->quant.count && ob_differs_in_sign_only(npy->dtype, tensor->dtype))
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%s holds %s, but %s", ob_entry_place(npy->entry, arena),
                ob_dtypes[npy->dtype].name, expectation(feed, arena)),
        "save it as %s to feed it unchanged, or as float32 to have real values quantised",
        ob_dtypes[tensor->dtype].name);
  bool is_real = tensor->quant.count && ob_dtype_is_float(npy->dtype);
  note(feed, npy->dtype == tensor->dtype ? UNCHANGED : is_real ? QUANTISED : CAST);
  return NULL;
}

// The model may fix an empty shape; and a named length may be 0, as that of a cache is at first.
static bool is_needlessly_empty(const ob_feed *feed, const ob_fit *fit) {
  for (int axis = 0; fit->samples && axis < fit->shape.rank; axis++)
    if (fit->shape.dims[axis] == 0)
      return fit->samples != 1 || (!feed->dim_names[axis] && !feed->tensor->is_shapeless &&
                                   !ob_shape_equal(&fit->shape, &feed->tensor->shape));
  return fit->samples == 0;
}

static ob_error *add_array(ob_feed *feed, const ob_entry *entry, ob_arena *arena, file *added) {
  OB_TRY(ob_npy_open(&feed->reader, entry, &added->npy));
  for (int axis = 0; feed->lacks_rank && axis < added->npy.shape.rank; axis++)
    feed->pattern.dims[feed->pattern.rank++] = -1;
  feed->lacks_rank = false;
  ob_fit fit;
  bool is_stored = feed->keeps_stored_shape && !feed->shaped_by &&
                   ob_shape_fit(&added->npy.shape, &feed->tensor->shape, 0, &fit);
  if (!is_stored && !ob_shape_fit(&added->npy.shape, &feed->pattern, 0, &fit))
    return wrong_shape(feed, &added->npy, arena);
  if (is_needlessly_empty(feed, &fit))
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s is empty: its shape is %s",
                                 ob_entry_place(entry, arena),
                                 ob_shape_text(arena, &added->npy.shape)),
                         "save at least one sample");
  if (fit.shape.rank > 1 && feed->pattern.dims[0] < 0 && fit.shape.dims[0] > 1) note(feed, BATCH);
  added->samples = fit.samples;
  OB_TRY(adopt_shape(feed, &fit.shape, entry, arena));
  return check_type(feed, &added->npy, arena);
}

// How many of the words at this alignment are numbers that data would hold; 0 if any is not.
static size_t plausible_floats(const uint8_t *bytes, size_t size) {
  size_t count = 0;
  for (size_t at = 0; at + sizeof(float) <= size; at += sizeof(float)) {
    float value;
    memcpy(&value, bytes + at, sizeof value);
    if (value == 0) continue;
    if (!(fabsf(value) > 0x1p-40F && fabsf(value) < 0x1p20F)) return 0;
    count++;
  }
  return count;
}

// A size can't tell one float32 sample from four int8 ones, but the contents can: floats look like
// floats only when aligned, and narrow integers look much the same from any start.
static ob_error *holds_floats(ob_feed *feed, const ob_entry *entry, bool *out_holds) {
  enum { ENOUGH = 8 };
  uint8_t start[1 << 16];
  size_t size = entry->size < sizeof start ? entry->size : sizeof start;
  OB_TRY(ob_reader_read(&feed->reader, entry, 0, start, size));
  *out_holds = plausible_floats(start, size) >= ENOUGH && !plausible_floats(start + 2, size - 2);
  return NULL;
}

static ob_error *add_raw(ob_feed *feed, const ob_entry *entry, ob_arena *arena, file *added) {
  const ob_tensor *tensor = feed->tensor;
  ob_shape shape = feed->pattern;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] >= 0) continue;
    shape.dims[axis] = tensor->shape.dims[axis];
    if (axis > 0 && shape.dims[axis] <= 1)
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the raw file %s has no shape, and %s",
                                   entry->path, expectation(feed, arena)),
                           "give the size of each ? with --shape");
  }
  OB_TRY(adopt_shape(feed, &shape, entry, arena));
  size_t count = ob_shape_count(&shape), size = count * ob_dtypes[tensor->dtype].size;
  if (!size || !entry->size || entry->size % size)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA,
                "the raw file %s has %" PRIu64 " bytes, but %s, which is %zu byte%s a sample",
                entry->path, entry->size, expectation(feed, arena), size, ob_plural(size)),
        "write whole samples of that type, or save an .npy, which tells its own");
  bool is_float = false;
  if (tensor->quant.count && size < count * sizeof(float) &&
      entry->size % (count * sizeof(float)) == 0)
    OB_TRY(holds_floats(feed, entry, &is_float));
  note(feed, is_float ? RAW_FLOATS : RAW);
  added->samples = entry->size / (is_float ? count * sizeof(float) : size);
  added->npy = (ob_npy){
      entry, is_float ? OB_FLOAT32 : tensor->dtype, {2, {(int64_t)added->samples, (int64_t)count}}};
  return check_type(feed, &added->npy, arena);
}

static ob_error *add_image(ob_feed *feed, const ob_entry *entry, ob_arena *arena) {
  for (int axis = 1; axis < feed->pattern.rank; axis++)
    if (feed->pattern.dims[axis] < 0 && ob_sizes_are_colours(feed, axis))
      feed->pattern.dims[axis] = 3;
  if (!feed->image_count++ && !ob_image_layout_of(&feed->pattern, &feed->layout))
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%s is an image, but %s", entry->path, expectation(feed, arena)),
        "an image needs a height, a width and 1, 3 or 4 channels; for this input save an .npy");
  int64_t height, width;
  OB_TRY(ob_image_measure(entry, &height, &width));
  ob_shape shape = feed->pattern;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] < 0)
      shape.dims[axis] = axis == feed->layout.height  ? height
                         : axis == feed->layout.width ? width
                                                      : 1;
  return adopt_shape(feed, &shape, entry, arena);
}

ob_error *ob_feed_needs_shape(const ob_feed *feed) {
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "the model states no shape for input %s", feed->name),
      "give one, as in --shape %s=1x3x224x224, or an .npy with -i", feed->name);
}

ob_error *ob_feed_add(ob_feed *feed, const ob_entry *entry, ob_arena *arena) {
  file added = {.npy.entry = entry, .first = feed->samples, .samples = 1};
  bool is_array = entry->kind == OB_ENTRY_NPY || entry->kind == OB_ENTRY_TENSOR;
  if (entry->kind == OB_ENTRY_RAW) OB_TRY(ob_npy_has_magic(&feed->reader, entry, &is_array));
  if (!is_array && feed->lacks_rank) return ob_feed_needs_shape(feed);
  if (is_array)
    OB_TRY(add_array(feed, entry, arena, &added));
  else if (entry->kind == OB_ENTRY_RAW)
    OB_TRY(add_raw(feed, entry, arena, &added));
  else
    OB_TRY(add_image(feed, entry, arena));
  ob_buffer_append(&feed->files, &added, sizeof added);
  feed->samples += added.samples;
  return NULL;
}

void ob_feed_clear(ob_feed *feed) {
  ob_buffer_clear(&feed->files);
  ob_reader_close(&feed->reader);
  ob_npy_window_clear(&feed->window);
  free(feed->last.data);
}

static ob_error *convert(const ob_tensor *tensor, const ob_array *from, ob_array *to,
                         size_t *clipped) {
  if (ob_dtype_is_float(to->dtype) || (tensor->quant.count && ob_dtype_is_float(from->dtype)))
    return ob_convert_reals(from, &tensor->quant, to, clipped);
  return ob_error_hint(ob_convert_exactly(from, to), "%s",
                       tensor->quant.count
                           ? "integers are fed as stored values; save real values as float32"
                           : "this input is not quantised: save whole numbers that its type holds");
}

static ob_error *load(ob_feed *feed, size_t index, ob_arena *scratch, size_t *clipped) {
  const file *from = file_of(feed, index);
  if (from->npy.entry->kind == OB_ENTRY_IMAGE)
    return ob_image_read(from->npy.entry, &feed->image_plan, &feed->tensor->quant, &feed->last,
                         clipped);
  bool is_own_type = from->npy.dtype == feed->last.dtype;
  ob_array values =
      is_own_type ? feed->last : ob_array_create(scratch, from->npy.dtype, &feed->pattern);
  OB_TRY(ob_npy_read(&feed->reader, &feed->window, &from->npy, index - from->first, from->samples,
                     values.data));
  if (is_own_type) return NULL;
  return ob_error_context(convert(feed->tensor, &values, &feed->last, clipped), "%s, for input %s",
                          ob_feed_label(feed, index, scratch), feed->name);
}

ob_error *ob_feed_read(ob_feed *feed, size_t index, ob_arena *arena, ob_array *out_array) {
  if (!feed->last.data) {
    feed->last = (ob_array){feed->tensor->dtype, feed->pattern, NULL};
    feed->last.data = ob_alloc(ob_array_size(&feed->last) + 1, 1);
    feed->last_index = SIZE_MAX;
  }
  if (index != feed->last_index) {
    ob_arena scratch = {0};
    size_t clipped = 0;
    ob_error *error = load(feed, index, &scratch, &clipped);
    ob_arena_clear(&scratch);
    feed->last_index = error ? SIZE_MAX : index;
    if (error) return error;
    if (clipped > feed->most_clipped) feed->most_clipped = clipped;
  }
  *out_array = ob_array_copy(arena, &feed->last);
  return NULL;
}

const char *ob_feed_label(const ob_feed *feed, size_t index, ob_arena *arena) {
  const file *from = file_of(feed, index);
  const char *label = ob_entry_label(from->npy.entry, arena);
  if (from->samples == 1) return ob_arena_format(arena, "%s", label);
  return ob_arena_format(arena, "%s[%zu]", label, index - from->first);
}

void ob_feed_describe(const ob_feed *feed, ob_arena *arena, ob_buffer *text) {
  const ob_tensor *tensor = feed->tensor;
  const char *type = ob_dtypes[tensor->dtype].name;
  bool has_images = feed->image_count > 0;
  ob_buffer_printf(text, "%zu %s%s from %s", feed->samples,
                   feed->image_count == feed->samples ? "image" : "sample",
                   ob_plural(feed->samples), ob_tally_text(&feed->sources, arena));
  if (has_images) {
    ob_buffer_printf(text, ", %s", feed->image_count < feed->samples ? "images " : "");
    ob_image_describe(&feed->image_plan, &feed->pattern, text);
  }
  if (was(feed, RAW)) ob_buffer_printf(text, ", read as raw %s", type);
  if (was(feed, RAW_FLOATS)) ob_buffer_printf(text, ", read as raw float32");
  if (was(feed, UNCHANGED)) ob_buffer_printf(text, ", fed unchanged");
  if (was(feed, CAST))
    ob_buffer_printf(text, ", cast to %s%s", type, tensor->quant.count ? " as stored values" : "");
  if (was(feed, QUANTISED) || (has_images && feed->image_plan.is_given && tensor->quant.count)) {
    ob_buffer_printf(text, ", quantised to %s", type);
    if (tensor->quant.count == 1)
      ob_buffer_printf(text, " with scale %g and zero point %" PRId64, tensor->quant.scales[0],
                       tensor->quant.zero_points[0]);
  }
  if (feed->most_clipped)
    ob_buffer_printf(text, "; up to %zu of a sample's %zu values were clipped", feed->most_clipped,
                     ob_shape_count(&feed->pattern));
  if (was(feed, BATCH)) {
    ob_shape single = feed->pattern;
    single.dims[0] = 1;
    ob_buffer_printf(text, "; run as a batch of %" PRId64 " (--shape %s makes each a sample)",
                     feed->pattern.dims[0], ob_shape_text(arena, &single));
  }
  if (feed->ignored.count)
    ob_buffer_printf(text, "; ignored %s", ob_tally_text(&feed->ignored, arena));
}
