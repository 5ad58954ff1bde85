#include "data/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef enum alias_kind { OWN, SIGNATURE, FLATTENED, OP, NUMBERED } alias_kind;

typedef struct alias {
  alias_kind kind;
  const char *text;
  int32_t tensor;
} alias;

struct ob_names {
  alias *aliases; // sorted
  size_t count;
};

// Tools differ in which characters they replace, so both sides lose all of them.
static char *flatten(char *text) {
  for (char *at = text; *at; at++)
    if (isascii(*at) && !isalnum((unsigned char)*at)) *at = '_';
  return text;
}

static int compare_aliases(const void *a, const void *b) {
  const alias *left = a, *right = b;
  if (left->kind != right->kind) return left->kind < right->kind ? -1 : 1;
  int order = strcmp(left->text, right->text);
  return order ? order : (left->tensor > right->tensor) - (left->tensor < right->tensor);
}

static void add_name(ob_names *names, alias_kind kind, const char *text, int32_t tensor,
                     ob_arena *arena) {
  if (!text || !*text) return;
  names->aliases[names->count++] = (alias){kind, text, tensor};
  names->aliases[names->count++] =
      (alias){FLATTENED, flatten(ob_arena_format(arena, "%s", text)), tensor};
}

static ob_names *create(const ob_model *model, size_t graph, const int32_t *tensors, size_t count,
                        size_t ops, ob_arena *arena) {
  ob_names *names = OB_NEW(arena, ob_names, 1);
  names->aliases = OB_NEW(arena, alias, 5 * count + ops);
  const ob_signature *signature = ob_model_signature(model, graph);
  for (size_t i = 0; i < count; i++) {
    int32_t tensor = tensors[i];
    add_name(names, OWN, model->graphs[graph].tensors[tensor].name, tensor, arena);
    add_name(names, SIGNATURE, ob_signature_port_name(signature, tensor), tensor, arena);
    if (model->index_prefix)
      names->aliases[names->count++] =
          (alias){NUMBERED, ob_arena_format(arena, "%s%d", model->index_prefix, tensor), tensor};
  }
  for (size_t n = 0; n < ops; n++) {
    const ob_node *node = &model->graphs[graph].nodes[n];
    if (node->name && *node->name && node->output_count && node->outputs[0] != OB_ABSENT)
      names->aliases[names->count++] =
          (alias){OP, flatten(ob_arena_format(arena, "%s", node->name)), node->outputs[0]};
  }
  qsort(names->aliases, names->count, sizeof(alias), compare_aliases);
  return names;
}

const ob_names *ob_names_create(const ob_model *model, size_t graph, const int32_t *tensors,
                                size_t count, ob_arena *arena) {
  return create(model, graph, tensors, count, 0, arena);
}

const ob_names *ob_names_of_layers(const ob_model *model, size_t graph, ob_arena *arena) {
  size_t count = model->graphs[graph].tensor_count;
  int32_t *tensors = OB_NEW(arena, int32_t, count);
  for (size_t t = 0; t < count; t++) tensors[t] = (int32_t)t;
  return create(model, graph, tensors, count, model->graphs[graph].node_count, arena);
}

// The first tensor with this alias, other than `except`.
static int32_t find(const ob_names *names, alias_kind kind, const char *text, int32_t except) {
  alias wanted = {kind, text, OB_ABSENT};
  size_t low = 0, high = names->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (compare_aliases(&names->aliases[middle], &wanted) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  for (const alias *at = names->aliases + low; at < names->aliases + names->count; at++) {
    if (at->kind != kind || strcmp(at->text, text) != 0) break;
    if (at->tensor != except) return at->tensor;
  }
  return OB_ABSENT;
}

ob_match ob_names_find(const ob_names *names, const char *text, bool is_file_name) {
  ob_match match = {OB_ABSENT, OB_ABSENT, find(names, NUMBERED, text, OB_ABSENT)};
  char *flat = flatten(ob_format("%s", text));
  for (alias_kind kind = OWN; kind <= OP && match.named == OB_ABSENT; kind++) {
    const char *wanted = kind >= FLATTENED ? flat : text;
    match.named = find(names, kind, wanted, OB_ABSENT);
    match.rival = find(names, kind, wanted, match.named);
  }
  if (is_file_name && match.rival == OB_ABSENT && strcmp(flat, text) == 0)
    match.rival = find(names, FLATTENED, flat, match.named);
  free(flat);
  return match;
}

const char *ob_names_call(const ob_model *model, size_t graph, int32_t tensor, ob_arena *arena) {
  const char *name = model->graphs[graph].tensors[tensor].name;
  if (*name) return name;
  name = ob_signature_port_name(ob_model_signature(model, graph), tensor);
  if (name && *name) return name;
  return ob_arena_format(arena, "%s%d", model->index_prefix ? model->index_prefix : "#", tensor);
}
