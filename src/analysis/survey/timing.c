#include "analysis/survey/timing.h"

#include <stdlib.h>

#include "base/clock.h"

static const double NANOSECONDS_PER_MS = 1e6;

static int compare_times(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

// Between the two nearest of the sorted times.
static double quantile(const double *sorted, size_t count, double share) {
  double position = share * (double)(count - 1);
  size_t below = (size_t)position, above = below + (below + 1 < count);
  return sorted[below] + (position - (double)below) * (sorted[above] - sorted[below]);
}

static double mean(const double *times, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += times[i];
  return count ? sum / (double)count : -1;
}

static void summarise(double *times, size_t warmup, size_t runs, ob_survey_row *row) {
  row->times.first = times[0];
  row->times.warmup = mean(times, warmup);
  times += warmup;
  qsort(times, runs, sizeof *times, compare_times);
  row->times.runs = (double)runs;
  row->times.average = mean(times, runs);
  row->times.min = times[0];
  row->times.max = times[runs - 1];
  row->latency = row->times.median = quantile(times, runs, 0.5);
  row->low = quantile(times, runs, 0.25);
  row->high = quantile(times, runs, 0.75);
}

ob_error *ob_time_session(ob_session *session, const ob_array *inputs, size_t output_count,
                          size_t warmup, size_t runs, ob_survey_row *row) {
  double *times = ob_alloc(warmup + runs, sizeof *times);
  ob_error *error = NULL;
  bool are_all_told = true;
  for (size_t i = 0; !error && i < warmup + runs; i++) {
    ob_arena arena = {0};
    double start = ob_clock_seconds();
    error = ob_session_run(session, inputs, &arena, OB_NEW(&arena, ob_array, output_count));
    int64_t told = error ? 0 : ob_session_describe(session)->run_nanoseconds;
    times[i] = told < 0 ? 1e3 * (ob_clock_seconds() - start) : (double)told / NANOSECONDS_PER_MS;
    are_all_told &= told >= 0;
    ob_arena_clear(&arena);
  }
  if (!error) {
    int64_t load = ob_session_describe(session)->load_nanoseconds;
    row->times.init = load < 0 ? -1 : (double)load / NANOSECONDS_PER_MS;
    row->timed_by = are_all_told ? "runner" : "host";
    summarise(times, warmup, runs, row);
  }
  free(times);
  return error;
}
