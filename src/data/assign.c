#include "data/assign.h"

#include <string.h>
#include <unistd.h>

#include "base/choices.h"
#include "data/names.h"
#include "data/pb.h"
#include "data/sizes.h"

#define NO_INPUT SIZE_MAX

typedef struct assigner {
  const ob_graph *graph;
  const ob_names *names;
  ob_feed *feeds;
  ob_arena *arena;
  const char *index_prefix;
  const ob_signature *signature;
  const ob_entry *unclaimed; // an array or image that is named after no input
  // For the -i at hand:
  ob_tally ignored;
  const bool *roster; // the inputs that the first sample has by name
  const char *roster_source;
} assigner;

static const char *input_list(const assigner *job) {
  ob_buffer text = {0};
  for (size_t i = 0; i < job->graph->input_count; i++)
    ob_buffer_printf(&text, "%s%s (%s)", i ? ", " : "", job->feeds[i].name,
                     ob_shape_text(job->arena, &job->feeds[i].tensor->signature));
  return job->graph->input_count ? ob_buffer_finish(&text, job->arena) : "none";
}

// "did you mean NAME? ", or "".
static const char *near_input(const assigner *job, const char *typed) {
  ob_choices near = {.typed = typed};
  for (size_t i = 0; i < job->graph->input_count; i++) {
    const char *port = ob_signature_port_name(job->signature, job->graph->inputs[i]);
    if (port) ob_choices_consider(&near, port, port);
    ob_choices_consider(&near, job->feeds[i].name, job->feeds[i].name);
  }
  return near.nearest ? ob_arena_format(job->arena, "did you mean %s? ", near.nearest) : "";
}

static ob_error *find_input(const assigner *job, const char *name, size_t *out_input) {
  ob_match match = ob_names_find(job->names, name, false);
  int32_t tensor = match.named != OB_ABSENT ? match.named : match.numbered;
  *out_input = NO_INPUT;
  if (match.rival != OB_ABSENT) {
    ob_error *error = ob_fail(OB_ERROR_USAGE, "the name %s fits two inputs: tensors %d and %d",
                              name, match.named, match.rival);
    if (!job->index_prefix) return ob_error_hint(error, "use its exact name: %s", input_list(job));
    return ob_error_hint(error, "call it by its tensor index, as in %s%d", job->index_prefix,
                         match.named);
  }
  for (size_t i = job->graph->input_count; i-- > 0;)
    if (job->graph->inputs[i] == tensor) *out_input = i;
  return NULL;
}

// Splits NAME=VALUE. Either side may hold a '=' of its own.
static ob_error *split_name(const assigner *job, const char *option, const char *argument,
                            size_t *out_input, const char **out_value) {
  *out_input = NO_INPUT;
  *out_value = argument;
  const char *first = strchr(argument, '=');
  if (!first) return NULL;
  for (const char *equals = first; equals; equals = strchr(equals + 1, '=')) {
    int length = (int)(equals - argument);
    while (length > 0 && argument[length - 1] == ' ') length--;
    OB_TRY(find_input(job, ob_arena_format(job->arena, "%.*s", length, argument), out_input));
    *out_value = equals + 1;
    if (*out_input != NO_INPUT) return NULL;
  }
  const char *name = ob_arena_format(job->arena, "%.*s", (int)(first - argument), argument);
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "%s %s: the model has no input named %s", option, argument, name),
      "%sits inputs are %s", near_input(job, name), input_list(job));
}

// The one input that an unnamed shape can mean: the only one, or the only dynamic one, or the
// first if the others' dynamic dimensions have the names of its own.
static size_t sole_resizable(const assigner *job) {
  size_t found = NO_INPUT;
  for (size_t i = 0; i < job->graph->input_count; i++) {
    const ob_feed *feed = &job->feeds[i];
    bool is_open = ob_tensor_is_dynamic(feed->tensor) || feed->tensor->is_shapeless;
    if (job->graph->input_count > 1 && !is_open) continue;
    if (found == NO_INPUT)
      found = i;
    else if (!ob_sizes_follow(feed, &job->feeds[found]))
      return NO_INPUT;
  }
  return found;
}

static ob_error *assign_shape(const assigner *job, const char *argument) {
  size_t input;
  const char *text;
  OB_TRY(split_name(job, "--shape", argument, &input, &text));
  ob_shape shape;
  bool is_valid = ob_shape_parse(text, &shape);
  for (int axis = 0; axis < shape.rank; axis++) is_valid &= shape.dims[axis] > 0;
  if (!is_valid)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--shape %s is not a shape", argument),
                         "write up to %d positive sizes, as in --shape NAME=1x224x224x3",
                         OB_MAX_RANK);
  OB_TRY(ob_error_context(ob_sample_shape_check(&shape), "--shape"));
  if (input == NO_INPUT) input = sole_resizable(job);
  if (input == NO_INPUT)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--shape %s does not say which input", argument),
                         "write --shape NAME=%s; the inputs are %s", text, input_list(job));
  ob_feed *feed = &job->feeds[input];
  if (!feed->lacks_rank && !ob_shape_matches(&shape, &feed->pattern))
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "--shape %s does not fit input %s, whose shape is %s",
                ob_shape_text(job->arena, &shape), feed->name,
                ob_shape_text(job->arena, &feed->pattern)),
        "%s",
        feed->shaped_by                      ? "give each input one --shape"
        : ob_tensor_is_dynamic(feed->tensor) ? "keep the fixed sizes, and choose one for each ?"
                                             : "this input has no dynamic size: leave --shape out");
  feed->pattern = shape;
  feed->lacks_rank = false;
  feed->shaped_by = "--shape";
  return NULL;
}

static bool holds_values(const ob_entry *entry) {
  return entry->kind >= OB_ENTRY_NPY;
}

// The input that an entry is named after, and the sample that it belongs to.
typedef struct claim {
  size_t input;
  const char *sample;
} claim;

// A member "first/x" is input x of the sample "first".
static ob_error *claim_of(const assigner *job, const ob_entry *entry, claim *out_claim) {
  out_claim->sample = entry->parent ? entry->parent->path : entry->path;
  OB_TRY(find_input(job, entry->key, &out_claim->input));
  const char *slash = entry->is_member ? strchr(entry->key, '/') : NULL;
  if (out_claim->input != NO_INPUT || !slash) return NULL;
  out_claim->sample =
      ob_arena_format(job->arena, "%s[%.*s]", entry->path, (int)(slash - entry->key), entry->key);
  return find_input(job, slash + 1, &out_claim->input);
}

// Samples would pair up wrongly if one of them lacked an input that the others have.
static ob_error *check_roster(assigner *job, const claim *claims, size_t count) {
  for (const claim *at = claims; at < claims + count;) {
    const char *sample = at->sample;
    bool *has = OB_NEW(job->arena, bool, job->graph->input_count);
    for (; at < claims + count && strcmp(at->sample, sample) == 0; at++) has[at->input] = true;
    if (!job->roster) job->roster = has, job->roster_source = sample;
    for (size_t i = 0; i < job->graph->input_count; i++)
      if (has[i] != job->roster[i])
        return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s has input %s, but %s does not",
                                     has[i] ? sample : job->roster_source, job->feeds[i].name,
                                     has[i] ? job->roster_source : sample),
                             "give every sample the same inputs");
  }
  return NULL;
}

static ob_error *unkeyed_archive(const assigner *job, const ob_entry *archive,
                                 const ob_tally *keys) {
  if (!keys->count)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s holds no arrays", archive->path),
                         "write it with numpy.savez");
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "no key of %s (%s) names the input to feed",
                               archive->path, ob_tally_text(keys, job->arena)),
                       "%skey the arrays by input name; the inputs are %s",
                       near_input(job, keys->first[0]), input_list(job));
}

// `target` is the input that files are for unless they are named after inputs, or NO_INPUT.
static ob_error *assign_contents(assigner *job, const ob_entry *container, size_t target) {
  ob_entry *entries;
  size_t count;
  OB_TRY(ob_entry_list(container, job->arena, &entries, &count));
  bool is_test_set;
  OB_TRY(ob_pb_name_entries(job->graph, job->names, entries, count, job->arena, &is_test_set));
  for (size_t i = 0; is_test_set && i < count; i++)
    if (ob_pb_is_output(&entries[i])) entries[i].kind = OB_ENTRY_STRAY;
  size_t *named = OB_NEW(job->arena, size_t, count);
  claim *claims = OB_NEW(job->arena, claim, count);
  size_t claim_count = 0;
  ob_tally keys = {0};
  // In the folder that the user named for an input every file is a sample, whatever its name.
  bool is_all_samples = container->kind == OB_ENTRY_FOLDER && !container->parent &&
                        target != NO_INPUT && !is_test_set;
  for (size_t i = 0; i < count; i++) {
    claim found = {NO_INPUT};
    if (entries[i].kind != OB_ENTRY_STRAY && !is_all_samples)
      OB_TRY(claim_of(job, &entries[i], &found));
    named[i] = found.input;
    if (!holds_values(&entries[i])) continue;
    ob_tally_add(&keys, entries[i].key);
    if (found.input != NO_INPUT && (target == NO_INPUT || found.input == target))
      claims[claim_count++] = found;
  }
  OB_TRY(check_roster(job, claims, claim_count));
  bool by_name = claim_count > 0;
  if (container->kind == OB_ENTRY_NPZ && !by_name && (keys.count != 1 || target == NO_INPUT))
    return unkeyed_archive(job, container, &keys);

  for (size_t i = 0; i < count; i++) {
    const ob_entry *entry = &entries[i];
    bool is_for_another = target != NO_INPUT && named[i] != NO_INPUT && named[i] != target;
    size_t input = named[i] != NO_INPUT || (by_name && holds_values(entry)) ? named[i] : target;
    if (entry->kind == OB_ENTRY_STRAY || is_for_another) {
      ob_tally_add(&job->ignored, entry->name);
    } else if (!holds_values(entry)) {
      OB_TRY(assign_contents(job, entry, input));
    } else if (input != NO_INPUT) {
      OB_TRY(ob_feed_add(&job->feeds[input], entry, job->arena));
    } else {
      ob_tally_add(&job->ignored, entry->is_member ? entry->key : entry->name);
      if (target == NO_INPUT && !job->unclaimed) job->unclaimed = entry;
    }
  }
  return NULL;
}

static ob_error *unclaimed(const assigner *job, const ob_entry *entry) {
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is named after none of the model's inputs",
                               ob_entry_place(entry, job->arena)),
                       "%srename it, or write -i NAME=PATH; the inputs are %s",
                       near_input(job, entry->key), input_list(job));
}

static ob_error *assign_entry(assigner *job, const ob_entry *entry, size_t target) {
  if (entry->kind == OB_ENTRY_STRAY)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "%s is not a kind of file that inputs come from", entry->path),
        "give an .npy, an .npz, an ONNX .pb, Polygraphy's .json, raw values (.bin), or a PNG, JPEG "
        "or BMP image");
  if (!holds_values(entry)) return assign_contents(job, entry, target);
  ob_entry named = *entry;
  if (target == NO_INPUT) {
    OB_TRY(ob_pb_name_entry(job->graph, job->names, ob_pb_has_first_input_beside(entry), job->arena,
                            &named));
    OB_TRY(find_input(job, named.key, &target));
  }
  if (target == NO_INPUT) return unclaimed(job, entry);
  return ob_feed_add(&job->feeds[target], entry, job->arena);
}

static ob_error *assign_path(assigner *job, const char *argument) {
  size_t input_count = job->graph->input_count, target = NO_INPUT;
  const char *path = argument;
  if (access(argument, F_OK) != 0) OB_TRY(split_name(job, "-i", argument, &target, &path));
  if (input_count == 1) target = 0;
  ob_entry *entry = OB_NEW(job->arena, ob_entry, 1);
  OB_TRY(ob_entry_at(path, job->arena, entry));

  size_t *before = OB_NEW(job->arena, size_t, input_count);
  for (size_t i = 0; i < input_count; i++) before[i] = job->feeds[i].samples;
  job->ignored = (ob_tally){0};
  job->roster = NULL;
  OB_TRY(assign_entry(job, entry, target));

  bool gave_samples = false;
  for (size_t i = 0; i < input_count; i++) {
    ob_feed *feed = &job->feeds[i];
    if (feed->samples == before[i]) continue;
    ob_tally_add(&feed->sources, entry->path);
    for (size_t k = 0; !gave_samples && k < job->ignored.count; k++)
      ob_tally_add(&feed->ignored, k < OB_COUNT(job->ignored.first) ? job->ignored.first[k] : "");
    gave_samples = true;
  }
  if (gave_samples) return NULL;
  if (job->unclaimed) return unclaimed(job, job->unclaimed);
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s holds no samples%s%s", entry->path,
                               job->ignored.count ? ", only " : "",
                               ob_tally_text(&job->ignored, job->arena)),
                       "put .npy, .npz, .pb, .bin or image files in it");
}

ob_error *ob_assign_inputs(const ob_model *model, size_t graph, const ob_sample_options *options,
                           ob_arena *arena, ob_feed *feeds) {
  const ob_graph *entry = &model->graphs[graph];
  assigner job = {entry,
                  ob_names_create(model, graph, entry->inputs, entry->input_count, arena),
                  feeds,
                  arena,
                  model->index_prefix,
                  ob_model_signature(model, graph)};
  for (size_t i = 0; i < options->shape_count; i++) OB_TRY(assign_shape(&job, options->shapes[i]));
  for (size_t i = 0; i < options->input_count; i++) OB_TRY(assign_path(&job, options->inputs[i]));
  // An array left over while an input goes without is most likely a misspelt name.
  for (size_t i = 0; job.unclaimed && i < entry->input_count; i++)
    if (!feeds[i].samples) return unclaimed(&job, job.unclaimed);
  return NULL;
}
