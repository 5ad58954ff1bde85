#include "formats/tflite/layouts.h"

#include "formats/tflite/schema.h"

// clang-format off
#define NUMBER {OB_FLAT_NUMBER}
#define TEXT {OB_FLAT_TEXT}
#define LIST(type) {OB_FLAT_LIST, OB_##type}
#define PAYLOAD {OB_FLAT_PAYLOAD}
#define POSITION {OB_FLAT_POSITION}
#define TABLE(of) {OB_FLAT_TABLE, .layout = &(of)}
#define TABLES(of) {OB_FLAT_TABLES, .layout = &(of)}
#define UNION(of) NUMBER, {OB_FLAT_UNION, .choose = (of)}
#define LAYOUT(...) {sizeof((ob_flat_slot[]){__VA_ARGS__}) / sizeof(ob_flat_slot), {__VA_ARGS__}}
// clang-format on

static ob_flat_layout quant_details(uint8_t type) {
  static const ob_flat_layout layouts[] = {
      [TFL_DETAILS_CUSTOM] = LAYOUT(PAYLOAD),
      [TFL_DETAILS_BLOCKWISE] = LAYOUT(NUMBER, NUMBER, NUMBER, LIST(INT32)),
      [TFL_DETAILS_MULTI_AXIS] = LAYOUT(NUMBER, NUMBER, NUMBER, LIST(INT32))};
  return layouts[type < OB_COUNT(layouts) ? type : 0];
}

static ob_flat_layout sparse_indices(uint8_t type) {
  return (ob_flat_layout)LAYOUT({OB_FLAT_LIST, ob_tflite_sparse_index_type(type)});
}

static ob_flat_layout options_of(const ob_tflite_field *field) {
  ob_flat_layout layout = {0};
  for (; field && field->name; field++) {
    layout.slot_count = field->slot + 1;
    if (field->is_list) layout.slots[field->slot] = (ob_flat_slot){OB_FLAT_LIST, field->dtype};
    if (field->dtype == OB_OPAQUE) layout.slots[field->slot] = (ob_flat_slot)TEXT;
  }
  return layout;
}

static ob_flat_layout options_1(uint8_t type) {
  return options_of(ob_tflite_options_1[type].fields);
}

static ob_flat_layout options_2(uint8_t type) {
  return options_of(ob_tflite_options_2[type].fields);
}

static const ob_flat_layout quant =
    LAYOUT(LIST(FLOAT32), LIST(FLOAT32), LIST(FLOAT32), LIST(INT64), UNION(quant_details), NUMBER);
static const ob_flat_layout level =
    LAYOUT(NUMBER, NUMBER, UNION(sparse_indices), UNION(sparse_indices));
static const ob_flat_layout sparsity = LAYOUT(LIST(INT32), LIST(INT32), TABLES(level));
static const ob_flat_layout variant = LAYOUT(LIST(INT32), NUMBER, NUMBER);
static const ob_flat_layout op =
    LAYOUT(NUMBER, LIST(INT32), LIST(INT32), UNION(options_1), PAYLOAD, NUMBER, LIST(BOOL),
           LIST(INT32), POSITION, NUMBER, UNION(options_2), NUMBER);
static const ob_flat_layout opcode = LAYOUT(NUMBER, TEXT, NUMBER, NUMBER);
static const ob_flat_layout buffer = LAYOUT(PAYLOAD, POSITION, NUMBER);
static const ob_flat_layout named_index = LAYOUT(TEXT, NUMBER); // metadata, or a signature's port
static const ob_flat_layout external_group = LAYOUT(TEXT);
static const ob_flat_layout external_buffer = LAYOUT(NUMBER, NUMBER, NUMBER, NUMBER, TEXT);

const ob_flat_layout ob_tflite_tensor_layout =
    LAYOUT(LIST(INT32), NUMBER, NUMBER, TEXT, TABLE(quant), NUMBER, TABLE(sparsity), LIST(INT32),
           NUMBER, TABLES(variant), NUMBER);
const ob_flat_layout ob_tflite_graph_layout =
    LAYOUT(TABLES(ob_tflite_tensor_layout), LIST(INT32), LIST(INT32), TABLES(op), TEXT, NUMBER);
const ob_flat_layout ob_tflite_signature_layout =
    LAYOUT(TABLES(named_index), TABLES(named_index), TEXT, TEXT, NUMBER);
const ob_flat_layout ob_tflite_model_layout =
    LAYOUT(NUMBER, TABLES(opcode), TABLES(ob_tflite_graph_layout), TEXT, TABLES(buffer),
           LIST(INT32), TABLES(named_index), TABLES(ob_tflite_signature_layout),
           TABLES(external_group), TABLES(external_buffer));
