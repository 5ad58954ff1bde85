#include "data/dump.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "data/convert.h"
#include "data/inner_shapes.h"
#include "data/names.h"
#include "data/npy.h"
#include "data/pb.h"
#include "data/shapes.h"

enum { MAX_PREFIX_DEPTH = 4 };

// An array in the dump.
typedef struct item {
  const ob_entry *entry;
  const char *path;   // its keys from below the dump, joined by '/'
  const char *prefix; // the part of the path that names its sample
  ob_match match;
  int32_t tensor;
  ob_npy npy;
  ob_shape shape; // of one sample
} item;

// The items with one prefix: one sample, or stacks of several.
typedef struct group {
  item *items;
  size_t item_count;
  size_t first, samples;
} group;

struct ob_dump {
  const ob_model *model;
  size_t graph_index;
  const ob_graph *graph;
  ob_arena arena;
  const ob_names *names;
  ob_inner_shapes inner; // for the inputs of some sample
  ob_entry root;
  ob_buffer found; // items
  group *groups;
  size_t group_count, samples;
  size_t *presence; // per tensor, the groups that have it
  ob_tally unmatched;
  bool has_constants; // they are not used, since the model has its own
  ob_reader reader;
  ob_npy_window *windows; // per tensor
};

static const char *name_of(const ob_dump *dump, int32_t tensor, ob_arena *arena) {
  return ob_names_call(dump->model, dump->graph_index, tensor, arena);
}

static ob_error *collect(ob_dump *dump, const ob_entry *container, const char *prefix) {
  ob_entry *entries;
  size_t count;
  OB_TRY(ob_entry_list(container, &dump->arena, &entries, &count));
  bool is_test_set;
  OB_TRY(ob_pb_name_entries(dump->graph, dump->names, entries, count, &dump->arena, &is_test_set));
  for (const ob_entry *entry = entries; entry < entries + count; entry++) {
    const char *path = ob_arena_format(&dump->arena, "%s%s", prefix, entry->key);
    if (entry->kind == OB_ENTRY_FOLDER || entry->kind == OB_ENTRY_NPZ)
      OB_TRY(collect(dump, entry, ob_arena_format(&dump->arena, "%s/", path)));
    else if (entry->kind == OB_ENTRY_NPY || entry->kind == OB_ENTRY_TENSOR)
      ob_buffer_append(&dump->found, &(item){entry, path}, sizeof(item));
    else
      ob_tally_add(&dump->unmatched, entry->name);
  }
  return NULL;
}

static const char *after_prefix(const char *path, int depth) {
  for (; path && depth > 0; depth--) {
    path = strchr(path, '/');
    if (path) path++;
  }
  return path;
}

static ob_match match_at(const ob_names *names, const item *candidate, int depth) {
  const char *name = after_prefix(candidate->path, depth);
  if (!name) return (ob_match){OB_ABSENT, OB_ABSENT, OB_ABSENT};
  return ob_names_find(names, name,
                       !candidate->entry->is_member && candidate->entry->kind != OB_ENTRY_TENSOR);
}

static bool is_match(ob_match match) {
  return match.named != OB_ABSENT || match.numbered != OB_ABSENT;
}

// Names hold '/' too, so the sample's prefix is as deep as lets the most entries match.
static int prefix_depth(const ob_names *names, const item *items, size_t count) {
  int best = 0;
  size_t most = 0;
  for (int depth = 0; depth <= MAX_PREFIX_DEPTH && most < count; depth++) {
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) matches += is_match(match_at(names, &items[i], depth));
    if (matches > most) most = matches, best = depth;
  }
  return best;
}

static ob_error *ambiguous(ob_dump *dump, const item *entry, int32_t first, int32_t second) {
  ob_arena *arena = &dump->arena;
  const char *prefix = dump->model->index_prefix;
  ob_error *error = ob_fail(OB_ERROR_DATA, "%s could be tensor %d (%s) or tensor %d (%s)",
                            ob_entry_place(entry->entry, arena), first, name_of(dump, first, arena),
                            second, name_of(dump, second, arena));
  if (!prefix) return ob_error_hint(error, "use an .npz, whose keys can be the exact names");
  return ob_error_hint(error, "name every entry by its tensor's index, as in %s%d", prefix, first);
}

// Where tensors are themselves called "t3", the other entries tell names from indices.
static ob_error *resolve(ob_dump *dump, item *items, size_t count) {
  bool uses_names = false, uses_indices = false;
  for (size_t i = 0; i < count; i++) {
    uses_names |= items[i].match.named != OB_ABSENT && items[i].match.numbered == OB_ABSENT;
    uses_indices |= items[i].match.named == OB_ABSENT && items[i].match.numbered != OB_ABSENT;
  }
  for (item *at = items; at < items + count; at++) {
    ob_match match = at->match;
    if (match.named != OB_ABSENT && match.numbered != OB_ABSENT && match.named != match.numbered &&
        uses_names == uses_indices)
      return ambiguous(dump, at, match.numbered, match.named);
    bool by_index = match.numbered != OB_ABSENT && (uses_indices || match.named == OB_ABSENT);
    if (!by_index && match.rival != OB_ABSENT) return ambiguous(dump, at, match.named, match.rival);
    at->tensor = by_index ? match.numbered : match.named;
  }
  return NULL;
}

static int compare_items(const void *a, const void *b) {
  const item *left = a, *right = b;
  int order = ob_natural_compare(left->prefix, right->prefix);
  return order ? order : (left->tensor > right->tensor) - (left->tensor < right->tensor);
}

// Leaves only the items that are tensors of the model, sorted by sample.
static ob_error *match_items(ob_dump *dump, item *items, size_t *count) {
  const ob_names *names = dump->names;
  int depth = prefix_depth(names, items, *count);
  for (size_t i = 0; i < *count; i++) items[i].match = match_at(names, &items[i], depth);
  OB_TRY(resolve(dump, items, *count));
  size_t kept = 0;
  for (item *at = items; at < items + *count; at++) {
    const ob_tensor *tensor = at->tensor == OB_ABSENT ? NULL : &dump->graph->tensors[at->tensor];
    if (!tensor) {
      ob_tally_add(&dump->unmatched, at->path);
    } else if (tensor->data || !ob_dtype_is_numeric(tensor->dtype)) {
      dump->has_constants |= tensor->data != NULL;
    } else {
      int length = depth ? (int)(after_prefix(at->path, depth) - at->path) - 1 : 0;
      at->prefix = ob_arena_format(&dump->arena, "%.*s", length, at->path);
      items[kept++] = *at;
    }
  }
  *count = kept;
  if (kept) qsort(items, kept, sizeof *items, compare_items);
  return NULL;
}

static ob_error *check_type(ob_dump *dump, const item *entry) {
  const ob_tensor *tensor = &dump->graph->tensors[entry->tensor];
  ob_dtype type = entry->npy.dtype;
  // Integers for a float tensor, or narrower ones for a quantised one, are on some other grid.
  bool is_foreign =
      !ob_dtype_is_float(type) &&
      (ob_dtype_is_float(tensor->dtype) || ob_differs_in_sign_only(type, tensor->dtype) ||
       (tensor->quant.count && ob_dtypes[type].size < ob_dtypes[tensor->dtype].size));
  if (!is_foreign) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s holds %s, but tensor %s is %s",
                               ob_entry_place(entry->entry, &dump->arena), ob_dtypes[type].name,
                               name_of(dump, entry->tensor, &dump->arena),
                               ob_dtypes[tensor->dtype].name),
                       "dump the tensor in its own type, or as real values in float32");
}

// Marks the tensors whose stored shapes say nothing: those computed from a marked one, and the
// results of ops that older files leave without a shape.
static void spread_doubt(const ob_graph *graph, bool *is_doubtful) {
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    bool inherits = false;
    for (size_t i = 0; i < node->input_count; i++)
      inherits |= node->inputs[i] != OB_ABSENT && is_doubtful[node->inputs[i]];
    bool is_custom = !*node->kind || strcmp(node->kind, "detection_postprocess") == 0;
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT)
        is_doubtful[node->outputs[i]] |=
            inherits || (is_custom && graph->tensors[node->outputs[i]].shape.rank == 0);
  }
}

static bool fit_item(const ob_tensor *tensor, const ob_shape *array, bool is_doubtful,
                     const group *into, bool is_stacked, ob_fit *out_fit) {
  bool is_dynamic = ob_tensor_is_dynamic(tensor);
  ob_shape pattern = is_dynamic ? tensor->signature : tensor->shape;
  if (is_doubtful && tensor->shape.rank == 0) pattern.rank = array->rank - is_stacked;
  if (pattern.rank < 0) return false;
  if (ob_shape_fit(array, &pattern, into->samples, out_fit) && (!is_doubtful || tensor->shape.rank))
    return true;
  if (!is_doubtful)
    return is_dynamic && ob_shape_fit(array, &tensor->shape, into->samples, out_fit);
  if (array->rank < pattern.rank) return false;
  for (int axis = 0; axis < pattern.rank; axis++) pattern.dims[axis] = -1;
  return ob_shape_fit(array, &pattern, into->samples, out_fit);
}

static ob_error *wrong_shape(ob_dump *dump, const item *entry, const group *into,
                             const ob_shape *expected) {
  ob_arena *arena = &dump->arena;
  const char *context =
      into->samples ? ob_arena_format(arena, ", and the entries before it hold %zu sample%s",
                                      into->samples, ob_plural(into->samples))
                    : "";
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "%s has the shape %s, but tensor %s has %s%s",
              ob_entry_place(entry->entry, arena), ob_shape_text(arena, &entry->npy.shape),
              name_of(dump, entry->tensor, arena), ob_shape_text(arena, expected), context),
      "check that the dump is of this model, and save each tensor in the model's layout");
}

static bool is_input(const ob_graph *graph, int32_t tensor) {
  for (size_t i = 0; i < graph->input_count; i++)
    if (graph->inputs[i] == tensor) return true;
  return false;
}

static ob_error *convert(const ob_tensor *tensor, const ob_array *from, ob_array *to) {
  if (tensor->quant.count && ob_dtype_is_float(from->dtype))
    return ob_error_hint(ob_convert_from_grid(from, &tensor->quant, to),
                         "dump the stored integers, or exactly scale * (stored - zero point)");
  return ob_error_hint(ob_convert_exactly(from, to), "dump the tensor in its own type");
}

static ob_error *read_item(ob_dump *dump, const group *holder, const item *entry, size_t sample,
                           ob_arena *scratch, ob_array *out_value) {
  bool is_own_type = entry->npy.dtype == out_value->dtype;
  ob_array values =
      is_own_type ? *out_value : ob_array_create(scratch, entry->npy.dtype, &entry->shape);
  ob_npy_window *window = &dump->windows[entry->tensor];
  OB_TRY(ob_npy_read(&dump->reader, window, &entry->npy, sample - holder->first, holder->samples,
                     values.data));
  if (is_own_type) return NULL;
  return ob_error_context(convert(&dump->graph->tensors[entry->tensor], &values, out_value), "%s",
                          ob_entry_place(entry->entry, scratch));
}

static ob_error *infer_shapes(ob_dump *dump, const group *from) {
  ob_arena scratch = {0};
  ob_array *values = OB_NEW(&scratch, ob_array, dump->graph->tensor_count);
  ob_error *error = NULL;
  for (const item *at = from->items; !error && at < from->items + from->item_count; at++) {
    if (!is_input(dump->graph, at->tensor)) continue;
    values[at->tensor] =
        ob_array_create(&scratch, dump->graph->tensors[at->tensor].dtype, &at->shape);
    error = read_item(dump, from, at, from->first, &scratch, &values[at->tensor]);
  }
  if (!error) ob_inner_shapes_infer(dump->model, dump->graph_index, values, &dump->inner);
  ob_arena_clear(&scratch);
  return error;
}

static bool fits_inferred(const ob_dump *dump, const item *entry, const group *into,
                          ob_fit *out_fit) {
  const ob_shape *shape = dump->inner.shapes ? &dump->inner.shapes[entry->tensor] : NULL;
  return shape && shape->rank >= 0 &&
         ob_shape_fit(&entry->npy.shape, shape, into->samples, out_fit);
}

// Where the file states no shape the oracle tells it, so that flat or reordered entries are
// noticed.
static ob_error *fit_shapeless(ob_dump *dump, const item *entry, const group *into, bool is_stacked,
                               bool *is_inferred, ob_fit *out_fit) {
  if (!*is_inferred && !fits_inferred(dump, entry, into, out_fit)) {
    OB_TRY(infer_shapes(dump, into));
    *is_inferred = true;
  }
  if (fits_inferred(dump, entry, into, out_fit)) return NULL;
  const ob_tensor *tensor = &dump->graph->tensors[entry->tensor];
  if (!dump->inner.is_unsure[entry->tensor])
    return wrong_shape(dump, entry, into, &dump->inner.shapes[entry->tensor]);
  if (fit_item(tensor, &entry->npy.shape, true, into, is_stacked, out_fit)) return NULL;
  return wrong_shape(dump, entry, into, &tensor->signature);
}

// Inputs go first: they tell how many samples the arrays hold, and whether the model was resized.
static ob_error *fit_group(ob_dump *dump, group *into, bool *is_doubtful) {
  bool is_stacked = false, is_inferred = false;
  for (int wants_inputs = 1; wants_inputs >= 0; wants_inputs--) {
    for (item *at = into->items; at < into->items + into->item_count; at++) {
      if (is_input(dump->graph, at->tensor) != wants_inputs) continue;
      const ob_tensor *tensor = &dump->graph->tensors[at->tensor];
      OB_TRY(ob_npy_open(&dump->reader, at->entry, &at->npy));
      OB_TRY(check_type(dump, at));
      ob_fit fit;
      if (tensor->is_shapeless && !wants_inputs)
        OB_TRY(fit_shapeless(dump, at, into, is_stacked, &is_inferred, &fit));
      else if (!fit_item(tensor, &at->npy.shape, is_doubtful[at->tensor] || tensor->is_shapeless,
                         into, is_stacked, &fit))
        return wrong_shape(dump, at, into, &tensor->signature);
      if (fit.samples == 0 || (!into->samples && fit.samples > at->entry->size))
        return wrong_shape(dump, at, into, &tensor->signature);
      ob_error *error = ob_sample_shape_check(&fit.shape);
      if (error) return ob_error_context(error, "%s", ob_entry_place(at->entry, &dump->arena));
      if (!into->samples) is_stacked = at->npy.shape.rank > fit.shape.rank;
      at->shape = fit.shape;
      into->samples = fit.samples;
      if (wants_inputs) is_doubtful[at->tensor] = !ob_shape_equal(&fit.shape, &tensor->shape);
    }
    if (wants_inputs) spread_doubt(dump->graph, is_doubtful);
  }
  return NULL;
}

static ob_error *form_groups(ob_dump *dump, item *items, size_t count) {
  dump->groups = OB_NEW(&dump->arena, group, count);
  for (item *at = items; at < items + count; at++) {
    if (at == items || strcmp(at->prefix, at[-1].prefix) != 0)
      dump->groups[dump->group_count++].items = at;
    else if (at->tensor == at[-1].tensor)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s and %s are both tensor %s",
                                   ob_entry_place(at[-1].entry, &dump->arena),
                                   ob_entry_place(at->entry, &dump->arena),
                                   name_of(dump, at->tensor, &dump->arena)),
                           "keep one of them; each sample needs its own subfolder");
    dump->groups[dump->group_count - 1].item_count++;
    dump->presence[at->tensor]++;
  }
  for (group *each = dump->groups; each < dump->groups + dump->group_count; each++) {
    each->first = dump->samples;
    bool *is_doubtful = ob_alloc(dump->graph->tensor_count, sizeof *is_doubtful);
    ob_error *error = fit_group(dump, each, is_doubtful);
    free(is_doubtful);
    if (error) return error;
    dump->samples += each->samples;
  }
  return NULL;
}

static ob_error *nothing_matches(ob_dump *dump) {
  ob_arena *arena = &dump->arena;
  const char *prefix = dump->model->index_prefix;
  ob_error *error = ob_fail(OB_ERROR_DATA, "the dump %s holds no input or result of this model%s%s",
                            dump->root.path, dump->unmatched.count ? ", only " : "",
                            ob_tally_text(&dump->unmatched, arena));
  return ob_error_hint(error, "save each tensor as an .npy named after it%s",
                       prefix ? ob_arena_format(arena, ", or as %s<index>.npy", prefix) : "");
}

static ob_error *load(ob_dump *dump, const char *path) {
  OB_TRY(ob_entry_at(path, &dump->arena, &dump->root));
  if (dump->root.kind != OB_ENTRY_FOLDER && dump->root.kind != OB_ENTRY_NPZ)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the dump %s is no .npz and no folder", path),
                         "give an .npz, or the folder that holds the .npy or .pb files");
  int32_t *tensors = OB_NEW(&dump->arena, int32_t, dump->graph->tensor_count);
  for (size_t t = 0; t < dump->graph->tensor_count; t++) tensors[t] = (int32_t)t;
  dump->names = ob_names_create(dump->model, dump->graph_index, tensors, dump->graph->tensor_count,
                                &dump->arena);
  OB_TRY(collect(dump, &dump->root, ""));
  item *items = (item *)dump->found.data;
  size_t count = dump->found.size / sizeof *items;
  if (count) OB_TRY(match_items(dump, items, &count));
  if (!count) return nothing_matches(dump);
  return form_groups(dump, items, count);
}

ob_error *ob_dump_open(const char *path, const ob_model *model, size_t graph, ob_dump **out_dump) {
  ob_dump *dump = ob_alloc(1, sizeof *dump);
  *dump = (ob_dump){model, graph, &model->graphs[graph]};
  dump->presence = OB_NEW(&dump->arena, size_t, dump->graph->tensor_count);
  dump->windows = OB_NEW(&dump->arena, ob_npy_window, dump->graph->tensor_count);
  ob_error *error = load(dump, path);
  if (error) ob_dump_close(dump);
  *out_dump = error ? NULL : dump;
  return error;
}

void ob_dump_close(ob_dump *dump) {
  if (!dump) return;
  ob_inner_shapes_clear(&dump->inner);
  for (size_t t = 0; t < dump->graph->tensor_count; t++) ob_npy_window_clear(&dump->windows[t]);
  ob_reader_close(&dump->reader);
  ob_buffer_clear(&dump->found);
  ob_arena_clear(&dump->arena);
  free(dump);
}

size_t ob_dump_sample_count(const ob_dump *dump) {
  return dump->samples;
}

bool ob_dump_has(const ob_dump *dump, int32_t tensor) {
  return tensor != OB_ABSENT && dump->presence[tensor] == dump->group_count;
}

static int locate_sample(const void *sample, const void *candidate) {
  size_t index = *(const size_t *)sample;
  const group *each = candidate;
  return index < each->first ? -1 : index - each->first >= each->samples;
}

static const group *group_of(const ob_dump *dump, size_t sample) {
  return bsearch(&sample, dump->groups, dump->group_count, sizeof(group), locate_sample);
}

const char *ob_dump_label(const ob_dump *dump, size_t sample, ob_arena *arena) {
  const group *holder = group_of(dump, sample);
  const char *name = *holder->items->prefix ? holder->items->prefix : dump->root.name;
  if (holder->samples == 1) return ob_arena_format(arena, "%s", name);
  return ob_arena_format(arena, "%s[%zu]", name, sample - holder->first);
}

ob_error *ob_dump_read(ob_dump *dump, size_t sample, ob_arena *arena, ob_array *out_values) {
  const group *holder = group_of(dump, sample);
  for (const item *at = holder->items; at < holder->items + holder->item_count; at++) {
    if (!ob_dump_has(dump, at->tensor)) continue;
    ob_array *value = &out_values[at->tensor];
    *value = ob_array_create(arena, dump->graph->tensors[at->tensor].dtype, &at->shape);
    ob_arena scratch = {0};
    ob_error *error = read_item(dump, holder, at, sample, &scratch, value);
    ob_arena_clear(&scratch);
    if (error) return error;
  }
  return NULL;
}

const char *ob_dump_describe(const ob_dump *dump, ob_arena *arena) {
  size_t matched = 0, converted = 0;
  ob_tally partial = {0};
  for (size_t t = 0; t < dump->graph->tensor_count; t++) {
    if (ob_dump_has(dump, (int32_t)t))
      matched++;
    else if (dump->presence[t])
      ob_tally_add(&partial, name_of(dump, (int32_t)t, arena));
  }
  const group *first = dump->groups;
  for (const item *at = first->items; at < first->items + first->item_count; at++)
    converted += at->npy.dtype != dump->graph->tensors[at->tensor].dtype;

  ob_buffer text = {0};
  ob_buffer_printf(&text, "%zu tensor%s matched in %zu sample%s", matched, ob_plural(matched),
                   dump->samples, ob_plural(dump->samples));
  if (converted) ob_buffer_printf(&text, ", %zu of them converted to the model's type", converted);
  if (partial.count)
    ob_buffer_printf(&text, "; not in every sample, so unused: %s", ob_tally_text(&partial, arena));
  if (dump->has_constants) ob_buffer_printf(&text, "; constants unused");
  if (dump->unmatched.count)
    ob_buffer_printf(&text, "; no tensor matches %s", ob_tally_text(&dump->unmatched, arena));
  return ob_buffer_finish(&text, arena);
}
