#include "analysis/defects/causes/causes.h"
#include "base/text.h"

// The elements that were not written: a box, or with rank 1 a run of the flat tensor.
typedef struct region {
  ob_shape shape;
  int64_t first[OB_MAX_RANK], end[OB_MAX_RANK];
  bool is_inverted;    // the box is what was written
  const ob_array *old; // what it holds in the first sample
} region;

enum { CONSTANT, SAME_AS_BEFORE, INPUT, ANYTHING };

static bool contains(const region *box, size_t index) {
  for (int axis = box->shape.rank - 1; axis >= 0; index /= (size_t)box->shape.dims[axis--]) {
    int64_t place = (int64_t)(index % (size_t)box->shape.dims[axis]);
    if (place < box->first[axis] || place >= box->end[axis]) return box->is_inverted;
  }
  return !box->is_inverted;
}

static ob_interval keep_old(const ob_site *site, size_t index, ob_interval interval) {
  const region *box = site->guess->data;
  if (!contains(box, index)) return interval;
  switch (site->guess->variant) {
    case CONSTANT: return (ob_interval){site->guess->value, 0};
    case SAME_AS_BEFORE: return (ob_interval){ob_array_real(box->old, index), 0};
    case INPUT: return (ob_interval){ob_array_real(&site->inputs[0].array, index), 0};
    default: return (ob_interval){ob_array_real(site->actual, index), 0};
  }
}

static bool leave_unwritten(ob_site *site, const ob_guess *guess) {
  const region *box = guess->data;
  site->finish = keep_old;
  size_t count = ob_shape_count(&site->shape);
  return count == ob_shape_count(&box->shape) &&
         (guess->variant != INPUT || ob_array_count(&site->inputs[0].array) >= count);
}

static void extend(region *box, size_t index) {
  for (int axis = box->shape.rank - 1; axis >= 0; index /= (size_t)box->shape.dims[axis--]) {
    int64_t place = (int64_t)(index % (size_t)box->shape.dims[axis]);
    if (place < box->first[axis]) box->first[axis] = place;
    if (place >= box->end[axis]) box->end[axis] = place + 1;
  }
}

// The smallest region that holds the wrong elements of all samples.
static region *enclose(ob_inquiry *inquiry, const ob_shape *shape) {
  region *box = OB_NEW(&inquiry->lab.arena, region, 1);
  *box = (region){*shape, .old = inquiry->scenes[0]->actual};
  for (int axis = 0; axis < shape->rank; axis++) box->first[axis] = shape->dims[axis];
  for (size_t s = 0; s < inquiry->scene_count; s++) {
    const ob_scene *scene = ob_inquiry_scene(inquiry, s);
    for (size_t i = 0; scene->correct && i < scene->count; i++)
      if (!ob_is_within(scene->correct[i], scene->actual, i)) extend(box, i);
  }
  return box;
}

static const char *describe(const region *box, ob_arena *arena) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, box->shape.rank == 1 ? "elements [" : "[");
  for (int axis = 0; axis < box->shape.rank; axis++) {
    ob_buffer_printf(&text, axis ? ", " : "%s", "");
    if (box->first[axis] == 0 && box->end[axis] == box->shape.dims[axis])
      ob_buffer_printf(&text, ":");
    else
      ob_buffer_printf(&text, "%zu:%zu", (size_t)box->first[axis], (size_t)box->end[axis]);
  }
  ob_buffer_printf(&text, "]");
  return ob_buffer_finish(&text, arena);
}

// Whether the values in the region rise and fall with the right ones, as a miscomputed one's would.
static bool follows_the_input(const ob_scene *scene, const region *box) {
  double count = 0, seen = 0, right = 0, seen2 = 0, right2 = 0, both = 0;
  for (size_t i = 0; i < scene->count; i++) {
    if (!contains(box, i)) continue;
    double a = ob_array_real(scene->actual, i), b = scene->correct[i].centre;
    count++, seen += a, right += b, seen2 += a * a, right2 += b * b, both += a * b;
  }
  double covariance = count * both - seen * right;
  return !(covariance * covariance <=
           0.5 * (count * seen2 - seen * seen) * (count * right2 - right * right));
}

static size_t count_wrong(const ob_scene *scene, const region *box) {
  size_t count = 0;
  for (size_t i = 0; i < scene->count; i++)
    count += contains(box, i) && !ob_is_within(scene->correct[i], scene->actual, i);
  return count;
}

// Values that stay the same show nothing unless the right ones change.
static bool should_vary(ob_inquiry *inquiry, const region *box, size_t size) {
  const ob_scene *first = inquiry->scenes[0];
  size_t changes = 0;
  for (size_t s = 1; s < inquiry->scene_count; s++) {
    const ob_scene *scene = ob_inquiry_scene(inquiry, s);
    for (size_t i = 0; scene->correct && scene->count == first->count && i < first->count; i++)
      changes += contains(box, i) && fabs(scene->correct[i].centre - first->correct[i].centre) >
                                         2 * first->correct[i].radius;
  }
  return changes * 3 >= size;
}

// Zeros and limits are alike in any two samples.
static bool is_telling(const ob_site *site, double value) {
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  if (type->format) return value != 0 && value != site->low && value != site->high;
  return value != ob_site_zero(site) && value > fmax((double)type->min, site->low + 0.5) &&
         value < fmin((double)type->max, site->high - 0.5);
}

static bool holds_result_of(const ob_site *site, const region *box, const ob_scene *held,
                            const ob_scene *other) {
  enum { FEWEST_INTEGERS = 4 }; // fewer agree by chance; a float does not
  if (!other->correct || held->count != other->count) return false;
  size_t telling = 0;
  for (size_t i = 0; i < held->count; i++) {
    if (!contains(box, i)) continue;
    if (!ob_is_within(other->correct[i], held->actual, i)) return false;
    telling += is_telling(site, ob_array_real(held->actual, i));
  }
  return telling >= (ob_site_is_integer(site) ? FEWEST_INTEGERS : 1);
}

// Whether one sample's region holds what another's should.
static bool holds_other_result(ob_inquiry *inquiry, const ob_site *site, const region *box) {
  for (size_t a = 0; a < inquiry->scene_count; a++)
    for (size_t b = 0; b < inquiry->scene_count; b++)
      if (a != b &&
          holds_result_of(site, box, ob_inquiry_scene(inquiry, a), ob_inquiry_scene(inquiry, b)))
        return true;
  return false;
}

// Partial tiles on several axes leave zeros all around a leading box.
static void propose_margins(ob_inquiry *inquiry, const ob_site *site) {
  double seen = ob_array_real(site->actual, inquiry->spots[0]);
  if (seen != 0 && seen != ob_site_zero(site)) return;
  region *box = OB_NEW(&inquiry->lab.arena, region, 1);
  *box = (region){site->shape, .is_inverted = true};
  for (size_t i = 0, count = ob_shape_count(&site->shape); i < count; i++)
    if (ob_array_real(site->actual, i) != seen) extend(box, i);
  ob_propose(inquiry,
             (ob_guess){leave_unwritten, .value = seen, .data = box, .is_fitted = true,
                        .holds_old_values = true},
             "writes only %s of its result, and leaves the rest at %.6g",
             describe(box, site->arena), seen);
}

static void propose_region(ob_inquiry *inquiry, const ob_site *site, const region *box) {
  size_t size = 1, cut_axes = 0;
  bool is_trailing = true;
  for (int axis = 0; axis < box->shape.rank; axis++) {
    size *= (size_t)(box->end[axis] - box->first[axis]);
    cut_axes += box->first[axis] > 0;
    is_trailing &= box->end[axis] == box->shape.dims[axis];
  }
  const ob_scene *scene = inquiry->scenes[0];
  double seen = ob_array_real(scene->actual, inquiry->spots[0]);
  if (size == scene->count || !isfinite(seen) || (!is_trailing && size < 4)) return;
  const char *place = describe(box, site->arena);
  bool is_zero = seen == 0 || seen == ob_site_zero(site);
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  bool is_limit = !type->format && (seen == (double)type->min || seen == (double)type->max);
  ob_guess guess = {leave_unwritten,
                    .value = seen,
                    .data = box,
                    .is_fitted = true,
                    .holds_old_values = true,
                    .is_signature = !is_zero && (is_limit || !is_trailing)};
  if (ob_propose(inquiry, guess, "leaves %s of its result unwritten, at %.6g", place, seen)) return;
  guess.is_signature = false;
  guess.variant = INPUT;
  if (ob_site_is_data(site, 0))
    ob_propose(inquiry, guess, "leaves %s of its result unwritten, holding its input", place);
  if (!is_trailing || count_wrong(scene, box) * 3 < size) return;
  guess.variant = SAME_AS_BEFORE;
  if (should_vary(inquiry, box, size))
    ob_propose(inquiry, guess, "leaves %s of its result unwritten: it is the same for every input",
               place);
  guess.variant = ANYTHING;
  if (holds_other_result(inquiry, site, box))
    ob_propose(inquiry, guess, "leaves %s of its result unwritten, holding an earlier run's",
               place);
  guess.is_signature = true;
  if (cut_axes == 1 && size * 4 <= scene->count * 3 && size >= 4 && !follows_the_input(scene, box))
    ob_propose(inquiry, guess, "seems to leave %s of its result unwritten", place);
}

// A dense layer that keeps its batches innermost in memory writes that many rows, and stops.
static bool write_rows_across_batches(ob_site *site, const ob_guess *guess) {
  int64_t batches = site->inputs[0].array.shape.dims[0];
  int64_t length = site->shape.dims[site->shape.rank - 1];
  int64_t rows = (int64_t)ob_shape_count(&site->shape) / length;
  if (rows % batches) return false;
  ob_shape shape = {3, {batches, rows / batches, length}};
  ob_remap map = ob_remap_transpose(&shape, (int[]){1, 0, 2});
  map.axes[0].size = (int64_t)guess->value;
  return ob_site_move_result(site, &shape, &map, ob_site_zero(site));
}

static void propose_batches(ob_inquiry *inquiry, const ob_site *site) {
  const ob_shape *input = &site->inputs[0].array.shape;
  for (int axis = input->rank - 1; axis > 1 && input->dims[0] > 1; axis--) {
    size_t rows = ob_shape_span(input, axis, input->rank - 1);
    ob_propose(inquiry, (ob_guess){write_rows_across_batches, .value = (double)rows},
               "writes only the first %zu row%s of each batch, side by side", rows,
               ob_plural(rows));
  }
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (ob_site_is(site, "fully_connected")) propose_batches(inquiry, site);
  if (!site->actual) return;
  ob_shape flat = {1, {(int64_t)ob_shape_count(&site->shape)}};
  propose_region(inquiry, site, enclose(inquiry, &site->shape));
  if (site->shape.rank > 1) propose_region(inquiry, site, enclose(inquiry, &flat));
  propose_margins(inquiry, site);
}

const ob_defect ob_defect_partial_write = {
    {"partial-write",
     "pad the channels or the rows to a multiple of the backend's tile, often 4, 8 or "
     "16" OB_OR_KEEP_OFF,
     "Part of the output is never written, typically the last channels or rows, and holds zeros or "
     "old data.",
     "All wrong elements lie in one box or run, all of which holds one value, the input, or the "
     "same values for every sample; the rest is right. A tail of other data is `likely`."},
    propose};
