#include "data/sizes.h"

#include <string.h>

typedef struct filler {
  const ob_feed *feeds;
  size_t count;
  ob_shape *shapes; // -1 where still open
} filler;

static bool is_called(const char *name, const char *word) {
  return name && strcasestr(name, word);
}

static bool are_namesakes(const char *a, const char *b) {
  return a && b && strcmp(a, b) == 0;
}

// Converters number the dimensions that nobody named, so those names tell nothing apart.
static bool is_telling(const char *name) {
  return name && strncmp(name, "unk__", 5) != 0;
}

bool ob_sizes_are_colours(const ob_feed *feed, int axis) {
  return feed->pattern.rank == 4 && is_called(feed->dim_names[axis], "channel");
}

bool ob_sizes_follow(const ob_feed *feed, const ob_feed *leader) {
  for (int axis = 0; axis < feed->tensor->signature.rank; axis++) {
    bool is_shared = feed->tensor->signature.dims[axis] >= 0;
    for (int other = 0; other < OB_MAX_RANK; other++)
      is_shared |= are_namesakes(feed->dim_names[axis], leader->dim_names[other]);
    if (!is_shared) return false;
  }
  return !feed->tensor->is_shapeless;
}

static bool is_batch(const ob_feed *feed, int axis) {
  const char *name = feed->dim_names[axis];
  if (is_called(name, "batch")) return true;
  for (int other = 0; other < feed->pattern.rank; other++)
    if (is_called(feed->dim_names[other], "batch")) return false;
  bool is_length = is_called(name, "seq") || is_called(name, "len") || is_called(name, "time");
  return axis == 0 && feed->pattern.rank > 1 && !is_length;
}

// A decoder's mask spans its cache and its new tokens: "past_sequence_length + 1".
static bool is_total(const char *name) {
  return (is_called(name, "past") && is_called(name, "+")) || is_called(name, "total_seq");
}

static int64_t total_length(const filler *job) {
  int64_t past = 0, fresh = 0;
  for (size_t i = 0; i < job->count; i++)
    for (int axis = 0; axis < job->shapes[i].rank; axis++) {
      const char *name = job->feeds[i].dim_names[axis];
      int64_t *part = is_called(name, "past") ? &past : &fresh;
      if (is_called(name, "seq") && !is_total(name) && !*part) *part = job->shapes[i].dims[axis];
    }
  return past + (fresh ? fresh : 1);
}

static int64_t namesake_size(const filler *job, const char *name) {
  for (size_t i = 0; name && i < job->count; i++)
    for (int axis = 0; axis < job->shapes[i].rank; axis++) {
      if (!are_namesakes(name, job->feeds[i].dim_names[axis])) continue;
      if (job->shapes[i].dims[axis] >= 0) return job->shapes[i].dims[axis];
    }
  return -1;
}

// Inputs usually share their batch and their length, so an open size follows one that is decided.
static int64_t size_elsewhere(const filler *job, const ob_feed *open, int axis) {
  for (const ob_feed *feed = job->feeds; feed < job->feeds + job->count; feed++) {
    const ob_shape *signature = &feed->tensor->signature;
    bool are_apart = is_telling(open->dim_names[axis]) && is_telling(feed->dim_names[axis]) &&
                     !(is_batch(open, axis) && is_batch(feed, axis));
    if (axis < signature->rank && signature->dims[axis] < 0 && feed->pattern.dims[axis] >= 0 &&
        (axis == 0 || signature->rank == open->pattern.rank) && !are_apart)
      return feed->pattern.dims[axis];
  }
  return -1;
}

static int64_t batch_size(const filler *job) {
  for (size_t i = 0; i < job->count; i++)
    if (job->feeds[i].tensor->signature.dims[0] < 0 && is_batch(&job->feeds[i], 0))
      return job->shapes[i].dims[0] < 0 ? 1 : job->shapes[i].dims[0];
  return 1;
}

// -1 if it is a length that nothing decides.
static int64_t evident_size(const filler *job, const ob_feed *feed, int axis) {
  int64_t size = namesake_size(job, feed->dim_names[axis]);
  if (size < 0) size = size_elsewhere(job, feed, axis);
  if (size >= 0) return size;
  if (feed->tensor->shape.dims[axis] > 1) return feed->tensor->shape.dims[axis];
  return is_batch(feed, axis) ? 1 : ob_sizes_are_colours(feed, axis) ? 3 : -1;
}

static bool has_given_length(const ob_feed *feed) {
  for (int axis = 0; axis < feed->tensor->signature.rank; axis++)
    if (feed->tensor->signature.dims[axis] < 0 && feed->pattern.dims[axis] >= 0 &&
        !is_batch(feed, axis))
      return true;
  return false;
}

bool ob_sizes_fill(const ob_feed *feeds, size_t count, int64_t length, bool is_for_all,
                   ob_shape *out_shapes) {
  filler job = {feeds, count, out_shapes};
  const ob_feed *leader = NULL;
  for (size_t i = 0; i < count; i++) {
    out_shapes[i] = feeds[i].pattern;
    if (!leader && has_given_length(&feeds[i])) leader = &feeds[i];
  }
  bool is_used = false;
  enum { BATCHES, LENGTHS, TOTALS }; // each may depend on those before
  for (int round = BATCHES; round <= TOTALS; round++)
    for (size_t i = 0; i < count; i++)
      for (int axis = 0; axis < out_shapes[i].rank; axis++) {
        const char *name = feeds[i].dim_names[axis];
        int64_t *size = &out_shapes[i].dims[axis];
        int turn = is_total(name) ? TOTALS : is_batch(&feeds[i], axis) ? BATCHES : LENGTHS;
        if (*size >= 0 || round != turn) continue;
        *size = round == TOTALS ? total_length(&job) : evident_size(&job, &feeds[i], axis);
        if (*size >= 0) continue;
        if (!leader) leader = &feeds[i];
        *size = is_for_all || leader == &feeds[i] || is_telling(name) ? length : batch_size(&job);
        is_used = true;
      }
  return is_used;
}
