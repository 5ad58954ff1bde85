// Reading a JSON record back, for the renderings that are made from it.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

static inline const char *ob_text_at(const json_t *object, const char *key) { // "" if there is none
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

static inline bool ob_text_is(const json_t *object, const char *key, const char *text) {
  return strcmp(ob_text_at(object, key), text) == 0;
}

// SIZE_MAX if there is none.
static inline size_t ob_index_of(const json_t *value) {
  return json_is_integer(value) ? (size_t)json_integer_value(value) : (size_t)-1;
}

static inline size_t ob_index_at(const json_t *object, const char *key) {
  return ob_index_of(json_object_get(object, key));
}

// The ops that a finding or a layer is about: their number, and each.
static inline size_t ob_group_size(const json_t *group) {
  size_t count = json_array_size(json_object_get(group, "op_indices"));
  return count ? count : json_is_integer(json_object_get(group, "op_index"));
}

static inline size_t ob_group_op(const json_t *group, size_t place) {
  const json_t *listed = json_array_get(json_object_get(group, "op_indices"), place);
  return ob_index_of(listed ? listed : json_object_get(group, "op_index"));
}
