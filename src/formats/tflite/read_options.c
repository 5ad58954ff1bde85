// A builtin op's options, as attributes and callees.
#include <inttypes.h>
#include <string.h>

#include "formats/tflite/tflite.h"

// Fields that go by another name. Several become one list, of those that the table has.
static const struct renaming {
  const char *name;
  const char *fields[3];
} renamings[] = {
    {"activation", {"fused_activation_function"}},
    {"strides", {"stride_d", "stride_h", "stride_w"}},
    {"dilations", {"dilation_d_factor", "dilation_h_factor", "dilation_w_factor"}},
    {"window", {"filter_height", "filter_width"}},
};

static const ob_tflite_field *find_field(const ob_tflite_field *field, const char *name) {
  while (field->name && strcmp(field->name, name) != 0) field++;
  return field->name ? field : NULL;
}

const char *ob_tflite_attribute_name(const ob_tflite_field *fields, const ob_tflite_field *field,
                                     size_t *out_position) {
  for (const struct renaming *row = renamings; row < renamings + OB_COUNT(renamings); row++) {
    *out_position = 0;
    for (size_t f = 0; f < OB_COUNT(row->fields) && row->fields[f]; f++) {
      const ob_tflite_field *found = find_field(fields, row->fields[f]);
      if (found == field) return row->name;
      *out_position += found != NULL;
    }
  }
  *out_position = 0;
  return field->name;
}

bool ob_tflite_names_graphs(const char *field) {
  return strstr(field, "subgraph") || strcmp(field, "called_computations") == 0;
}

static bool is_blob(const ob_tflite_field *field) {
  return field->is_list && field->dtype == OB_UINT8;
}

static ob_attribute one_integer(ob_arena *arena, const char *name, int64_t value) {
  return (ob_attribute){name, OB_ATTRIBUTE_INTEGERS, ob_arena_copy(arena, &value, sizeof value), 1};
}

static ob_attribute read_list(ob_arena *arena, const char *name, ob_flat_list list) {
  int64_t *integers = OB_NEW(arena, int64_t, list.count);
  for (size_t i = 0; i < list.count; i++) integers[i] = ob_flat_number_at(list, i);
  return (ob_attribute){name, OB_ATTRIBUTE_INTEGERS, integers, list.count};
}

static ob_attribute read_field(ob_arena *arena, ob_flat_table table, const ob_tflite_field *field) {
  // Raw bytes can change what an op means, so a kernel must at least see that there are some.
  if (is_blob(field))
    return one_integer(arena, field->name, (int64_t)ob_flat_blob(table, field->slot).size);
  if (field->is_list)
    return read_list(arena, field->name, ob_flat_numbers(table, field->slot, field->dtype));
  if (field->dtype == OB_OPAQUE)
    return (ob_attribute){field->name, OB_ATTRIBUTE_TEXT,
                          .text = ob_flat_string(table, field->slot)};
  if (field->dtype == OB_FLOAT32)
    return (ob_attribute){field->name, OB_ATTRIBUTE_REAL,
                          .real = ob_flat_float(table, field->slot, (float)field->fallback)};
  int64_t value = ob_flat_integer(table, field->slot, field->dtype, (int64_t)field->fallback);
  if (!field->values.names) return one_integer(arena, field->name, value);
  const char *text = (uint64_t)value < field->values.count
                         ? field->values.names[value]
                         : ob_arena_format(arena, "unknown_%" PRId64, value);
  return (ob_attribute){field->name, OB_ATTRIBUTE_TEXT, .text = text};
}

// Replaces the renaming's fields with one attribute, and returns the new count.
static size_t rename_fields(ob_arena *arena, const struct renaming *renaming,
                            ob_attribute *attributes, size_t count) {
  ob_attribute renamed = {0};
  int64_t integers[OB_COUNT(renaming->fields)];
  size_t integer_count = 0;
  for (size_t f = 0; f < OB_COUNT(renaming->fields) && renaming->fields[f]; f++)
    for (size_t i = 0; i < count; i++) {
      if (strcmp(attributes[i].name, renaming->fields[f]) != 0) continue;
      renamed = attributes[i];
      if (renamed.count) integers[integer_count++] = renamed.integers[0];
      memmove(&attributes[i], &attributes[i + 1], (--count - i) * sizeof *attributes);
      break;
    }
  if (!renamed.name) return count;
  renamed.name = renaming->name;
  renamed.count = integer_count;
  if (integer_count)
    renamed.integers = ob_arena_copy(arena, integers, integer_count * sizeof *integers);
  attributes[count] = renamed;
  return count + 1;
}

static ob_error *add_callees(ob_tflite_reader *reader, const ob_attribute *graphs, ob_node *node) {
  int32_t *callees = OB_NEW(reader->arena, int32_t, node->callee_count + graphs->count);
  for (size_t i = 0; i < node->callee_count; i++) callees[i] = node->callees[i];
  node->callees = callees;
  for (size_t i = 0; i < graphs->count; i++) {
    if ((uint64_t)graphs->integers[i] >= reader->graph_count)
      return ob_fail(OB_ERROR_DATA, "it calls graph %" PRId64 ", but there are %zu",
                     graphs->integers[i], reader->graph_count);
    callees[node->callee_count++] = (int32_t)graphs->integers[i];
  }
  return NULL;
}

// Runtimes ignore a table of another op's type, which an edited op code leaves behind.
ob_tflite_stored_options ob_tflite_find_options(ob_flat_table op, int64_t builtin) {
  const ob_tflite_options *own =
      (uint64_t)builtin < ob_tflite_builtins.count ? ob_tflite_own_options[builtin] : NULL;
  for (int is_second = 0; is_second < 2; is_second++) {
    int slot = is_second ? TFL_OP_OPTIONS_2_TYPE : TFL_OP_OPTIONS_TYPE;
    int type = (int)ob_flat_integer(op, slot, OB_UINT8, 0);
    const ob_tflite_options *stated =
        &(is_second ? ob_tflite_options_2 : ob_tflite_options_1)[type];
    ob_flat_table table = ob_flat_child(op, slot + 1);
    if (type && table.at && (!own || own == stated))
      return (ob_tflite_stored_options){table, stated->fields, type, is_second};
  }
  return (ob_tflite_stored_options){{op.file}, own ? own->fields : NULL};
}

// Without a table, runtimes take 0 for every field. So do the kinds, except perhaps for these.
static bool needs_zero(const ob_tflite_field *field) {
  return (field->dtype == OB_FLOAT32 && !field->is_list) || strcmp(field->name, "axis") == 0;
}

ob_error *ob_tflite_read_options(ob_tflite_reader *reader, ob_flat_table op, int64_t builtin,
                                 const ob_graph *graph, ob_node *node) {
  ob_tflite_stored_options stored = ob_tflite_find_options(op, builtin);
  const ob_tflite_field *fields = stored.fields;
  ob_flat_table table = stored.table;
  size_t field_count = 0, count = 0;
  while (fields && fields[field_count].name) field_count++;
  ob_attribute *attributes = OB_NEW(reader->arena, ob_attribute, field_count + 1);
  for (size_t f = 0; f < field_count; f++) {
    if (!table.at && !needs_zero(&fields[f])) continue;
    if (is_blob(&fields[f]) && !ob_flat_blob(table, fields[f].slot).size) continue;
    ob_attribute attribute = read_field(reader->arena, table, &fields[f]);
    if (ob_tflite_names_graphs(attribute.name))
      OB_TRY(add_callees(reader, &attribute, node));
    else
      attributes[count++] = attribute;
  }
  for (size_t i = 0; i < OB_COUNT(renamings); i++)
    count = rename_fields(reader->arena, &renamings[i], attributes, count);

  const int32_t *checked;
  size_t intermediate_count;
  OB_TRY(ob_tflite_read_indices(reader, op, TFL_OP_INTERMEDIATES, graph->tensor_count, true,
                                &checked, &intermediate_count));
  if (intermediate_count)
    attributes[count++] = read_list(reader->arena, "intermediates",
                                    ob_flat_numbers(op, TFL_OP_INTERMEDIATES, OB_INT32));
  node->attributes = attributes;
  node->attribute_count = count;
  return NULL;
}
