// A dump of arrays that are named after the model's tensors.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "data/dump_items.h"
#include "data/pb.h"

enum { MAX_PREFIX_DEPTH = 4 };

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
      ob_buffer_append(&dump->found, &(ob_dump_item){entry, path}, sizeof(ob_dump_item));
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

static ob_match match_at(const ob_names *names, const ob_dump_item *candidate, int depth) {
  const char *name = after_prefix(candidate->path, depth);
  if (!name) return (ob_match){OB_ABSENT, OB_ABSENT, OB_ABSENT};
  return ob_names_find(names, name,
                       !candidate->entry->is_member && candidate->entry->kind != OB_ENTRY_TENSOR);
}

static bool is_match(ob_match match) {
  return match.named != OB_ABSENT || match.numbered != OB_ABSENT;
}

// Names hold '/' too, so the sample's prefix is as deep as lets the most entries match.
static int prefix_depth(const ob_names *names, const ob_dump_item *items, size_t count) {
  int best = 0;
  size_t most = 0;
  for (int depth = 0; depth <= MAX_PREFIX_DEPTH && most < count; depth++) {
    size_t matches = 0;
    for (size_t i = 0; i < count; i++) matches += is_match(match_at(names, &items[i], depth));
    if (matches > most) most = matches, best = depth;
  }
  return best;
}

static ob_error *ambiguous(ob_dump *dump, const ob_dump_item *entry, int32_t first,
                           int32_t second) {
  ob_arena *arena = &dump->arena;
  const char *prefix = dump->model->index_prefix;
  ob_error *error =
      ob_fail(OB_ERROR_DATA, "%s could be tensor %d (%s) or tensor %d (%s)",
              ob_entry_place(entry->entry, arena), first, ob_dump_name(dump, first, arena), second,
              ob_dump_name(dump, second, arena));
  if (!prefix) return ob_error_hint(error, "use an .npz, whose keys can be the exact names");
  return ob_error_hint(error, "name every entry by its tensor's index, as in %s%d", prefix, first);
}

// Where tensors are themselves called "t3", the other entries tell names from indices.
static ob_error *resolve(ob_dump *dump, ob_dump_item *items, size_t count) {
  bool uses_names = false, uses_indices = false;
  for (size_t i = 0; i < count; i++) {
    uses_names |= items[i].match.named != OB_ABSENT && items[i].match.numbered == OB_ABSENT;
    uses_indices |= items[i].match.named == OB_ABSENT && items[i].match.numbered != OB_ABSENT;
  }
  for (ob_dump_item *at = items; at < items + count; at++) {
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
  const ob_dump_item *left = a, *right = b;
  int order = ob_natural_compare(left->prefix, right->prefix);
  return order ? order : (left->tensor > right->tensor) - (left->tensor < right->tensor);
}

// Leaves only the items that are tensors of the model, sorted by sample.
static ob_error *match_items(ob_dump *dump, ob_dump_item *items, size_t *count) {
  const ob_names *names = dump->names;
  int depth = prefix_depth(names, items, *count);
  for (size_t i = 0; i < *count; i++) items[i].match = match_at(names, &items[i], depth);
  OB_TRY(resolve(dump, items, *count));
  size_t kept = 0;
  for (ob_dump_item *at = items; at < items + *count; at++) {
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

static ob_error *form_groups(ob_dump *dump, ob_dump_item *items, size_t count) {
  dump->groups = OB_NEW(&dump->arena, ob_dump_group, count);
  for (ob_dump_item *at = items; at < items + count; at++) {
    if (at == items || strcmp(at->prefix, at[-1].prefix) != 0)
      dump->groups[dump->group_count++].items = at;
    else if (at->tensor == at[-1].tensor)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s and %s are both tensor %s",
                                   ob_entry_place(at[-1].entry, &dump->arena),
                                   ob_entry_place(at->entry, &dump->arena),
                                   ob_dump_name(dump, at->tensor, &dump->arena)),
                           "keep one of them; each sample needs its own subfolder");
    dump->groups[dump->group_count - 1].item_count++;
    dump->presence[at->tensor]++;
  }
  for (ob_dump_group *each = dump->groups; each < dump->groups + dump->group_count; each++) {
    each->first = dump->samples;
    bool *is_doubtful = ob_alloc(dump->graph->tensor_count, sizeof *is_doubtful);
    ob_error *error = ob_dump_fit_group(dump, each, is_doubtful);
    free(is_doubtful);
    dump->needs_alignment = error && error->code == OB_ERROR_DATA;
    if (error) return error;
    dump->samples += each->samples;
    OB_TRY(ob_sample_count_check(dump->samples));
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

ob_error *ob_dump_match_names(ob_dump *dump) {
  if (dump->root.kind != OB_ENTRY_FOLDER && dump->root.kind != OB_ENTRY_NPZ)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "the dump %s is no .npz and no folder, and in no vendor's format",
                dump->root.path),
        "give an .npz, or the folder that holds the files; a log must be UTF-8 text");
  int32_t *tensors = OB_NEW(&dump->arena, int32_t, dump->graph->tensor_count);
  for (size_t t = 0; t < dump->graph->tensor_count; t++) tensors[t] = (int32_t)t;
  dump->names = ob_names_create(dump->model, dump->graph_index, tensors, dump->graph->tensor_count,
                                &dump->arena);
  OB_TRY(collect(dump, &dump->root, ""));
  ob_dump_item *items = (ob_dump_item *)dump->found.data;
  size_t count = dump->found.size / sizeof *items;
  if (count) OB_TRY(match_items(dump, items, &count));
  dump->needs_alignment = !count;
  if (!count) return nothing_matches(dump);
  return form_groups(dump, items, count);
}

const char *ob_dump_describe_names(const ob_dump *dump, ob_arena *arena) {
  size_t matched = 0, converted = 0;
  ob_tally partial = {0};
  for (size_t t = 0; t < dump->graph->tensor_count; t++) {
    if (ob_dump_has(dump, (int32_t)t))
      matched++;
    else if (dump->presence[t])
      ob_tally_add(&partial, ob_dump_name(dump, (int32_t)t, arena));
  }
  const ob_dump_group *first = dump->groups;
  for (const ob_dump_item *at = first->items; at < first->items + first->item_count; at++)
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
