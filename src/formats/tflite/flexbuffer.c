#include "formats/tflite/flexbuffer.h"

#include <string.h>

#include "formats/tflite/flatbuffer.h"

enum { FLEX_INT = 1, FLEX_UINT = 2, FLEX_FLOAT = 3, FLEX_STRING = 5, FLEX_MAP = 9, FLEX_BOOL = 26 };

typedef struct flex_map {
  ob_flat file; // for its checked reads
  size_t count;
  uint64_t keys, key_width;
  uint64_t values, value_width;
} flex_map;

static int64_t integer_at(flex_map *map, uint64_t at, uint64_t width, bool is_signed) {
  static const ob_dtype dtypes[2][9] = {
      {[1] = OB_UINT8, [2] = OB_UINT16, [4] = OB_UINT32, [8] = OB_UINT64},
      {[1] = OB_INT8, [2] = OB_INT16, [4] = OB_INT32, [8] = OB_INT64}};
  if (width > 8 || dtypes[0][width] == OB_OPAQUE) {
    map->file.problem = OB_FLAT_MALFORMED;
    return 0;
  }
  return ob_flat_integer_at(&map->file, at, dtypes[is_signed][width]);
}

static uint64_t unsigned_at(flex_map *map, uint64_t at, uint64_t width) {
  return (uint64_t)integer_at(map, at, width, false);
}

// Offsets point backwards. One that points before the start wraps, and fails the next read.
static uint64_t follow(flex_map *map, uint64_t at, uint64_t width) {
  return at - unsigned_at(map, at, width);
}

static const char *text_at(flex_map *map, uint64_t at) {
  ob_bytes rest = ob_flat_range(&map->file, at, map->file.bytes.size - at);
  if (rest.size && memchr(rest.data, 0, rest.size)) return (const char *)rest.data;
  map->file.problem = OB_FLAT_MALFORMED;
  return "";
}

// A type byte holds the type above the base-2 logarithm of the width of what it points to.
static bool open_map(ob_bytes bytes, flex_map *map) {
  if (bytes.size < 3 || bytes.size > OB_FLEX_MAX_SIZE) return false;
  *map = (flex_map){ob_flat_open(bytes)};
  uint64_t root_width = bytes.data[bytes.size - 1];
  uint8_t root_type = bytes.data[bytes.size - 2];
  uint64_t width = map->value_width = 1U << (root_type & 3);
  map->values = follow(map, bytes.size - 2 - root_width, root_width);
  map->keys = follow(map, map->values - 3 * width, width);
  map->key_width = unsigned_at(map, map->values - 2 * width, width);
  uint64_t count = unsigned_at(map, map->values - width, width);
  map->count = (size_t)count;
  return root_type >> 2 == FLEX_MAP && count <= OB_FLEX_MAX_ENTRIES && !map->file.problem;
}

static const char *key_at(flex_map *map, size_t index) {
  return text_at(map, follow(map, map->keys + index * map->key_width, map->key_width));
}

static uint64_t type_at(flex_map *map, size_t index) {
  return unsigned_at(map, map->values + map->count * map->value_width + index, 1) >> 2;
}

static double real_at(flex_map *map, uint64_t at, uint64_t width) {
  union {
    uint64_t bits;
    float narrow;
    double wide;
  } value = {unsigned_at(map, at, width)};
  if (width < 4) map->file.problem = OB_FLAT_MALFORMED;
  return width == 8 ? value.wide : value.narrow;
}

bool ob_flex_attributes(ob_arena *arena, ob_bytes bytes, ob_attribute **out_attributes,
                        size_t *out_count) {
  flex_map map;
  if (!open_map(bytes, &map)) return false;
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, map.count);
  int64_t *integers = OB_NEW(arena, int64_t, map.count);
  size_t count = 0;
  for (size_t i = 0; i < map.count; i++) {
    const char *key = key_at(&map, i);
    uint64_t type = type_at(&map, i), width = map.value_width, at = map.values + i * width;
    if (type == FLEX_INT || type == FLEX_UINT || type == FLEX_BOOL) {
      integers[i] = integer_at(&map, at, width, type == FLEX_INT);
      attributes[count++] = (ob_attribute){key, OB_ATTRIBUTE_INTEGERS, &integers[i], 1};
    } else if (type == FLEX_FLOAT) {
      attributes[count++] =
          (ob_attribute){key, OB_ATTRIBUTE_REAL, .real = real_at(&map, at, width)};
    } else if (type == FLEX_STRING) {
      const char *text = text_at(&map, follow(&map, at, width));
      attributes[count++] = (ob_attribute){key, OB_ATTRIBUTE_TEXT, .text = text};
    }
  }
  *out_attributes = attributes;
  *out_count = count;
  return !map.file.problem;
}

ob_bytes ob_flex_integer_bytes(ob_bytes bytes, const char *key) {
  flex_map map;
  if (!open_map(bytes, &map)) return (ob_bytes){0};
  for (size_t i = 0; i < map.count; i++) {
    uint64_t type = type_at(&map, i);
    if ((type == FLEX_INT || type == FLEX_UINT) && strcmp(key_at(&map, i), key) == 0)
      return ob_flat_range(&map.file, map.values + i * map.value_width, map.value_width);
  }
  return (ob_bytes){0};
}
