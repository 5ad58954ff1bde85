// ONNX models. Most mutations unpack the file, change a field or a list's length, and pack it
// again, so the file stays well formed and the change reaches the kernels.
#include <string.h>

#include "exercise.h"
#include "formats/onnx/lower.h"
#include "formats/onnx/message.h"
#include "spots.h"

enum { MAX_CONSTANT = 1 << 12 };

typedef struct list_field {
  size_t *count;
  uint8_t **items;
  size_t width;
} list_field;

typedef struct mutator {
  ob_arena arena;
  ob_buffer spots, lists, texts; // of the last, their addresses
} mutator;

static ob_dtype type_of(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM: return OB_INT32;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64: return OB_INT64;
    case PROTOBUF_C_TYPE_FLOAT: return OB_FLOAT32;
    case PROTOBUF_C_TYPE_DOUBLE: return OB_FLOAT64;
    default: return OB_OPAQUE;
  }
}

static fuzz_role role_of(const char *name) {
  if (strcmp(name, "dims") == 0 || strcmp(name, "dim_value") == 0) return FUZZ_DIMENSION;
  return strcmp(name, "data_type") == 0 || strcmp(name, "elem_type") == 0 ? FUZZ_TYPE : FUZZ_OTHER;
}

static void note_field(mutator *m, ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field) {
  void *values = (char *)message + field->offset,
       *quantifier = (char *)message + field->quantifier_offset;
  ob_dtype dtype = type_of(field);
  bool is_text = field->type == PROTOBUF_C_TYPE_STRING;
  size_t count = 1;
  if (field->label == PROTOBUF_C_LABEL_REPEATED) {
    list_field list = {quantifier, values, dtype ? ob_dtypes[dtype].size : sizeof(void *)};
    count = *list.count;
    values = *list.items;
    if (count && field->type != PROTOBUF_C_TYPE_BYTES)
      ob_buffer_append(&m->lists, &list, sizeof list);
  } else if (field->quantifier_offset) {
    uint32_t present = *(uint32_t *)quantifier;
    count = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? present == field->id : present != 0;
  }
  int weight = message->descriptor == &onnx__attribute_proto__descriptor ? 3 : 1;
  while (weight--) fuzz_spots_add(&m->spots, values, count, dtype, role_of(field->name));
  for (size_t i = 0; is_text && i < count; i++) {
    char **text = (char **)values + i;
    if (*text) ob_buffer_append(&m->texts, &text, sizeof text);
  }
}

static ob_dtype raw_type(const ProtobufCMessage *message) {
  const Onnx__TensorProto *tensor = (const Onnx__TensorProto *)message;
  if (message->descriptor != &onnx__tensor_proto__descriptor || !tensor->has_raw_data)
    return OB_OPAQUE;
  int bits;
  ob_dtype dtype = ob_onnx_dtype(tensor->data_type, &bits);
  return bits ? OB_OPAQUE : dtype;
}

static ob_error *note_message(ProtobufCMessage *message, void *context) {
  mutator *m = context;
  for (size_t i = 0; i < message->descriptor->n_fields; i++)
    note_field(m, message, &message->descriptor->fields[i]);
  ob_dtype dtype = raw_type(message);
  if (!dtype) return NULL;
  ProtobufCBinaryData raw = ((Onnx__TensorProto *)message)->raw_data;
  fuzz_spots_add(&m->spots, raw.data, raw.len / ob_dtypes[dtype].size, dtype, FUZZ_OTHER);
  return NULL;
}

// Gives a constant as many bytes as its shape and type now need.
static ob_error *refit(ProtobufCMessage *message, void *arena) {
  size_t size = ob_dtypes[raw_type(message)].size;
  if (!size) return NULL;
  Onnx__TensorProto *tensor = (Onnx__TensorProto *)message;
  for (size_t i = 0; i < tensor->n_dims && size <= MAX_CONSTANT; i++)
    size *= (uint32_t)tensor->dims[i];
  if (size > MAX_CONSTANT) return NULL;
  uint8_t *data = OB_NEW(arena, uint8_t, size);
  fuzz_repeat((ob_bytes){tensor->raw_data.data, tensor->raw_data.len}, data, size);
  tensor->raw_data = (ProtobufCBinaryData){size, data};
  return NULL;
}

// Keeps a run of its items, which may wrap round and so be longer than the list was.
static void resize(mutator *m, ob_random *random) {
  list_field list =
      ((list_field *)m->lists.data)[fuzz_below(random, m->lists.size / sizeof(list_field))];
  size_t first = fuzz_below(random, 2) ? fuzz_below(random, *list.count) : 0,
         count = fuzz_below(random, 2) ? *list.count - 1 : fuzz_below(random, *list.count + 3);
  uint8_t *items = OB_NEW(&m->arena, uint8_t, (first + count) * list.width);
  fuzz_repeat((ob_bytes){*list.items, *list.count * list.width}, items,
              (first + count) * list.width);
  *list.items = items + first * list.width;
  *list.count = count;
}

// Another of the model's names, none, or one from an earlier model.
static void rename_one(mutator *m, ob_random *random) {
  static char remembered[8][32];
  char ***texts = (char ***)m->texts.data, *earlier = remembered[fuzz_below(random, 8)];
  size_t count = m->texts.size / sizeof *texts;
  char **text = texts[fuzz_below(random, count)], *old = *text;
  char *choices[] = {*texts[fuzz_below(random, count)], "",
                     ob_arena_format(&m->arena, "%s", earlier)};
  *text = choices[fuzz_below(random, OB_COUNT(choices))];
  snprintf(earlier, sizeof *remembered, "%s", old);
}

static size_t mutate(mutator *m, ob_bytes file, uint8_t *out, size_t max_size, ob_random *random) {
  ProtobufCMessage *model;
  if (!fuzz_passes(ob_onnx_unpack(&onnx__model_proto__descriptor, file, NULL, &m->arena, &model)) ||
      !fuzz_passes(ob_onnx_visit(model, note_message, m)))
    return 0;
  size_t kind = fuzz_below(random, 8);
  if (kind < 2 && m->lists.size)
    resize(m, random);
  else if (kind == 2 && m->texts.size)
    rename_one(m, random);
  else
    fuzz_spots_mutate(&m->spots, random);
  bool fits = fuzz_passes(ob_onnx_visit(model, refit, &m->arena)) &&
              protobuf_c_message_get_packed_size(model) <= max_size;
  return fits ? protobuf_c_message_pack(model, out) : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  ob_random random = {seed};
  mutator m = {0};
  ob_bytes file = {ob_arena_copy(&m.arena, data, size), size};
  size_t new_size = fuzz_below(&random, 5) ? mutate(&m, file, data, max_size, &random) : 0;
  ob_buffer_clear(&m.spots);
  ob_buffer_clear(&m.lists);
  ob_buffer_clear(&m.texts);
  ob_arena_clear(&m.arena);
  return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_exercise_model((ob_bytes){data, size});
  return 0;
}
