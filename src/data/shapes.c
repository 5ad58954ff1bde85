#include "data/shapes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool ob_shape_matches(const ob_shape *shape, const ob_shape *pattern) {
  if (shape->rank != pattern->rank) return false;
  for (int axis = 0; axis < shape->rank; axis++)
    if (pattern->dims[axis] >= 0 && pattern->dims[axis] != shape->dims[axis]) return false;
  return true;
}

// Lays `rank` dimensions over the pattern from axis `start` on. The other axes are taken as 1.
static bool overlay(const int64_t *dims, int rank, const ob_shape *pattern, int start,
                    ob_shape *out_shape) {
  int left_off = pattern->rank - start - rank;
  if (left_off < 0 || left_off > 1 || (left_off && pattern->dims[pattern->rank - 1] != 1))
    return false;
  if (start > 1 && pattern->dims[start - 1] != 1) return false; // only a batch is assumed to be 1
  *out_shape = (ob_shape){.rank = pattern->rank};
  for (int axis = 0; axis < pattern->rank; axis++)
    out_shape->dims[axis] = axis >= start && axis < start + rank ? dims[axis - start] : 1;
  return ob_shape_matches(out_shape, pattern);
}

static bool unflatten(int64_t count, const ob_shape *pattern, ob_shape *out_shape) {
  *out_shape = *pattern;
  if (pattern->rank > 0 && pattern->dims[0] < 0) out_shape->dims[0] = 1;
  int64_t product = 1;
  for (int axis = 0; axis < pattern->rank; axis++)
    if (out_shape->dims[axis] < 0 ||
        __builtin_mul_overflow(product, out_shape->dims[axis], &product))
      return false;
  return product == count;
}

bool ob_shape_fit(const ob_shape *array, const ob_shape *pattern, size_t samples, ob_fit *out_fit) {
  enum { EXACT, SQUEEZED, FLAT };
  for (int reading = EXACT; reading <= FLAT; reading++)
    for (int stacked = 0; stacked <= (array->rank > 0); stacked++) {
      const int64_t *dims = array->dims + stacked;
      int rank = array->rank - stacked;
      out_fit->samples = stacked ? (size_t)array->dims[0] : 1;
      if (samples && out_fit->samples != samples) continue;
      if (reading == EXACT && rank == pattern->rank &&
          overlay(dims, rank, pattern, 0, &out_fit->shape))
        return true;
      for (int start = pattern->rank - rank; reading == SQUEEZED && start >= 0; start--)
        if (overlay(dims, rank, pattern, start, &out_fit->shape)) return true;
      if (reading == FLAT && rank == 1 && unflatten(dims[0], pattern, &out_fit->shape)) return true;
    }
  return false;
}

bool ob_shape_parse(const char *text, ob_shape *out_shape) {
  *out_shape = (ob_shape){0};
  text += strspn(text, " ([");
  while (isdigit((unsigned char)*text) && out_shape->rank < OB_MAX_RANK) {
    char *end;
    out_shape->dims[out_shape->rank++] = strtoll(text, &end, 10);
    text = end + strspn(end, " ");
    if (!*text || !strchr("xX,", *text)) continue;
    char separator = *text++;
    text += strspn(text, " ");
    if (separator != ',' && !isdigit((unsigned char)*text)) return false; // Python writes (5,)
  }
  return out_shape->rank > 0 && text[strspn(text, " )]")] == '\0';
}

bool ob_image_layout_of(const ob_shape *pattern, ob_image_layout *out_layout) {
  static const ob_image_layout layouts[] = {
      {1, 2, 3, "NHWC"}, {2, 3, 1, "NCHW"}, {0, 1, 2, "HWC"},
      {1, 2, -1, "NHW"}, {1, 2, 0, "CHW"},  {0, 1, -1, "HW"},
  };
  for (size_t i = 0; i < OB_COUNT(layouts); i++) {
    const ob_image_layout *layout = &layouts[i];
    if ((size_t)pattern->rank != strlen(layout->name)) continue;
    int64_t channels = layout->channels < 0 ? 1 : pattern->dims[layout->channels];
    int64_t height = pattern->dims[layout->height], width = pattern->dims[layout->width];
    if (channels != 1 && channels != 3 && channels != 4) continue;
    if (height == 0 || height == 1 || width == 0 || width == 1) continue;
    if (layout->height == 0 && height < 0 && width > 0) continue; // that is a batch of vectors
    if (pattern->rank == 3 && layout->channels < 0 && pattern->dims[0] == 3) continue;
    *out_layout = *layout;
    return true;
  }
  return false;
}
