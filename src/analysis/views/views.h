// What the HTML page shows beyond a command's record: the graph, the error along it, and pictures
// of tensors and samples. docs/html.md describes the page.
#pragma once

#include "graph/graph.h"
#include "report/json_value.h"
#include "report/record.h"

typedef struct ob_views {
  json_t *json;
  bool has_tensors;
  size_t budget; // bytes of memory for the tensors that are compared, and again for drawing one
  struct ob_track *twin; // or NULL: what ob_views_keep_twin has kept, in `arena`
  ob_arena arena;
} ob_views;

ob_views ob_views_create(bool has_tensors);
void ob_views_clear(ob_views *views);

// Before any tensors are added. `megabytes` is --memory, or 0. Accepts NULL views.
void ob_views_set_budget(ob_views *views, size_t megabytes);

void ob_views_add_graph(ob_views *views, const ob_graph *graph);

// The words that the text report has and the JSON lacks.
void ob_views_add_words(ob_views *views, const ob_record *record);

// What each cause among a report's findings means, as `opblame explain` has it.
void ob_views_add_causes(ob_views *views, const json_t *report);

struct ob_comparison;
struct ob_regions;
struct ob_study;
struct ob_walk;

// After the method's steps. It runs each side once more, on one sample.
OB_MUST_USE ob_error *ob_views_add_diff(ob_views *views, struct ob_comparison *comparison);

// The samples that flip. A later call replaces them.
OB_MUST_USE ob_error *ob_views_add_flips(ob_views *views, struct ob_comparison *comparison);

// Keeps two files' tensors on one aligned sample, in place of any kept before.
void ob_views_keep_twin(ob_views *views, const struct ob_walk *walk, size_t sample);

// Adds them, and the flips, once the comparison of the files has its findings.
OB_MUST_USE ob_error *ob_views_add_twin(ob_views *views, struct ob_comparison *comparison,
                                        const struct ob_regions *regions);

// `views` is an ob_views: this is a hook for ob_quant_options.
OB_MUST_USE ob_error *ob_views_add_quant(struct ob_study *study, void *views);
