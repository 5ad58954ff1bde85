// An op's options for writing: the file's, or the schema's defaults, with attributes put over them.
#include <string.h>

#include "formats/tflite/edit.h"
#include "formats/tflite/flat_writer.h"
#include "formats/tflite/tflite.h"

static int64_t float_bits(double value) {
  float narrow = (float)ob_float_round(&ob_fp32, value);
  uint32_t bits;
  memcpy(&bits, &narrow, sizeof bits);
  return bits;
}

static ob_tflite_option stored_option(ob_flat_table table, const ob_tflite_field *field,
                                      ob_arena *arena) {
  if (!table.at || !ob_flat_field(table, field->slot)) return (ob_tflite_option){.is_absent = true};
  if (field->dtype == OB_OPAQUE)
    return (ob_tflite_option){.text = ob_flat_string(table, field->slot)};
  size_t size = ob_dtypes[field->dtype].size;
  if (!field->is_list)
    return (ob_tflite_option){ob_flat_integer(table, field->slot, field->dtype, 0), .size = size};
  ob_flat_list list = ob_flat_numbers(table, field->slot, field->dtype);
  return (ob_tflite_option){0, ob_flat_list_copy(arena, list), list.count, size};
}

// False if the attribute is nothing that the field can hold.
static bool set_option(const ob_tflite_field *field, const ob_attribute *attribute, size_t position,
                       ob_arena *arena, ob_tflite_option *option) {
  *option = (ob_tflite_option){.size = ob_dtypes[field->dtype].size};
  if (attribute->type == OB_ATTRIBUTE_TEXT) {
    if (field->dtype == OB_OPAQUE) option->text = attribute->text;
    while ((size_t)option->value < field->values.count &&
           strcmp(field->values.names[option->value], attribute->text) != 0)
      option->value++;
    return option->text || (size_t)option->value < field->values.count;
  }
  if (attribute->type == OB_ATTRIBUTE_REAL) {
    option->value = float_bits(attribute->real);
    return field->dtype == OB_FLOAT32 && !field->is_list;
  }
  if (attribute->type != OB_ATTRIBUTE_INTEGERS || field->dtype == OB_OPAQUE ||
      field->dtype == OB_FLOAT32)
    return false;
  if (!field->is_list) {
    if (position < attribute->count) option->value = attribute->integers[position];
    return position < attribute->count;
  }
  ob_array list = ob_array_create(arena, field->dtype, &(ob_shape){1, {(int64_t)attribute->count}});
  for (size_t i = 0; i < attribute->count; i++)
    ob_array_set_integer(&list, i, attribute->integers[i]);
  option->list = list.data;
  option->list_count = attribute->count;
  return true;
}

static ob_error *apply_change(const ob_tflite_field *fields, const ob_attribute *change,
                              ob_arena *arena, ob_tflite_option *options) {
  bool fits = false;
  for (const ob_tflite_field *field = fields; field && field->name; field++) {
    size_t position;
    if (strcmp(ob_tflite_attribute_name(fields, field, &position), change->name) != 0) continue;
    fits = set_option(field, change, position, arena, &options[field->slot]);
    if (!fits) break;
  }
  return fits ? NULL : ob_fail(OB_ERROR_UNSUPPORTED, "the op has no such %s", change->name);
}

// The reader has checked the indices. One that is left out is 0.
static void renumber_graphs(const int32_t *graphs, bool is_list, ob_tflite_option *option) {
  if (!is_list) *option = (ob_tflite_option){graphs[option->value]};
  int32_t *list = (int32_t *)option->list;
  for (size_t i = 0; i < option->list_count; i++) list[i] = graphs[list[i]];
}

ob_error *ob_tflite_gather_options(ob_flat_table old, const ob_attribute *changes,
                                   size_t change_count, const int32_t *graphs, ob_arena *arena,
                                   ob_tflite_op *op) {
  ob_flat_table table = {0};
  if (old.at) {
    ob_tflite_stored_options stored = ob_tflite_find_options(old, op->builtin);
    table = stored.table;
    op->options_type = stored.type;
    op->has_second_union = stored.is_in_second_union;
  }
  if (!change_count && !graphs) op->kept_options = table.at;
  const ob_tflite_field *fields =
      (op->has_second_union ? ob_tflite_options_2 : ob_tflite_options_1)[op->options_type].fields;
  ob_tflite_option *options = OB_NEW(arena, ob_tflite_option, OB_FLAT_CELL_COUNT);
  op->options = options;
  op->option_count = OB_FLAT_CELL_COUNT;
  for (size_t slot = 0; slot < OB_FLAT_CELL_COUNT; slot++) options[slot].is_absent = true;
  for (const ob_tflite_field *field = fields; field && field->name; field++) {
    options[field->slot] = stored_option(table, field, arena);
    if (graphs && ob_tflite_names_graphs(field->name))
      renumber_graphs(graphs, field->is_list, &options[field->slot]);
  }
  for (size_t i = 0; i < change_count; i++)
    OB_TRY(apply_change(fields, &changes[i], arena, options));
  return NULL;
}
