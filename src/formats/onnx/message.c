#include "formats/onnx/message.h"

#include <string.h>

#include "formats/format.h"

// A graph inside a graph takes three messages, and types and tensors a few more.
enum { MAX_DEPTH = 3 * OB_MAX_NESTING + 16, MAX_MESSAGES = 1 << 22 };
enum { FLOAT_DATA_FIELD = 4, RAW_DATA_FIELD = 9, LENGTH_SIZE = 5 };

typedef struct wire_field {
  uint64_t number;
  bool is_delimited;
  ob_bytes whole, tag, contents;
} wire_field;

static bool take(ob_bytes *rest, uint64_t size, ob_bytes *out_taken) {
  if (size > rest->size) return false;
  *out_taken = (ob_bytes){rest->data, size};
  *rest = (ob_bytes){rest->data + size, rest->size - size};
  return true;
}

static bool take_varint(ob_bytes *rest, uint64_t *out_value) {
  *out_value = 0;
  ob_bytes byte;
  for (int shift = 0; shift < 64 && take(rest, 1, &byte); shift += 7) {
    *out_value |= (uint64_t)(*byte.data & 0x7f) << shift;
    if (*byte.data < 0x80) return true;
  }
  return false;
}

static bool take_field(ob_bytes *rest, wire_field *out_field) {
  const uint8_t *start = rest->data;
  uint64_t tag, value;
  if (!take_varint(rest, &tag) || tag >> 3 == 0 || tag > UINT32_MAX) return false;
  *out_field = (wire_field){tag >> 3, .tag = {start, (size_t)(rest->data - start)}};
  bool is_whole = false;
  switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: is_whole = take_varint(rest, &value); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: is_whole = take(rest, 8, &out_field->contents); break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: is_whole = take(rest, 4, &out_field->contents); break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
      out_field->is_delimited = true;
      is_whole = take_varint(rest, &value) && take(rest, value, &out_field->contents);
      break;
    default: break;
  }
  out_field->whole = (ob_bytes){start, (size_t)(rest->data - start)};
  return is_whole;
}

bool ob_onnx_is_whole(ob_bytes bytes) {
  for (wire_field field; bytes.size;)
    if (!take_field(&bytes, &field)) return false;
  return true;
}

bool ob_onnx_has_field(ob_bytes bytes, uint32_t number) {
  bool found = false;
  for (wire_field field; bytes.size; found |= field.is_delimited && field.number == number)
    if (!take_field(&bytes, &field)) return false;
  return found;
}

ob_bytes ob_onnx_newer_field(const ProtobufCMessage *message, size_t index, uint32_t number) {
  const ProtobufCMessageUnknownField *field = &message->unknown_fields[index];
  ob_bytes rest = {field->data, field->len};
  uint64_t size;
  bool matches = field->tag == number && field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
  return matches && take_varint(&rest, &size) ? rest : (ob_bytes){0};
}

// A copy of a message in which each `raw_data` is an ob_bytes that says where the real one is.
typedef struct outline {
  const uint8_t *start;
  ob_buffer bytes;
  size_t message_count;
} outline;

static ob_error *check_limits(const outline *copy, int depth) {
  if (depth > MAX_DEPTH)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "graphs or types nest deeper than the limit of %d", OB_MAX_NESTING),
        "flatten the model's control flow, or check an inner part as a model of its own");
  if (copy->message_count > MAX_MESSAGES)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "the file is past the limit of %d records", MAX_MESSAGES),
        "check a part of the model");
  return NULL;
}

// One packed run of `float_data` has the bytes of `raw_data`, which need no copy.
static bool has_floats_as_raw(ob_bytes tensor) {
  enum { DATA_TYPE_FIELD = 2 };
  size_t runs = 0;
  bool is_large = false, is_float = false;
  for (wire_field field; tensor.size && take_field(&tensor, &field);) {
    runs += field.number == FLOAT_DATA_FIELD || field.number == RAW_DATA_FIELD;
    is_large |= field.number == FLOAT_DATA_FIELD && field.contents.size >= OB_SMALLEST_LOAN;
    if (field.number == DATA_TYPE_FIELD)
      is_float =
          field.whole.size == 2 && field.whole.data[1] == ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
  }
  return runs == 1 && is_large && is_float;
}

static ob_error *add_outline(outline *copy, const ProtobufCMessageDescriptor *type, ob_bytes rest,
                             int depth) {
  copy->message_count++;
  OB_TRY(check_limits(copy, depth));
  uint64_t seen = 0;
  bool is_tensor = type == &onnx__tensor_proto__descriptor;
  uint64_t raw_field = is_tensor && has_floats_as_raw(rest) ? FLOAT_DATA_FIELD : RAW_DATA_FIELD;
  while (rest.size) {
    size_t at = (size_t)(rest.data - copy->start);
    wire_field field;
    if (!take_field(&rest, &field))
      return ob_error_hint(
          ob_fail(OB_ERROR_DATA, "the file is truncated or damaged at byte %zu", at),
          "copy or download the file again");
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
    bool is_raw = is_tensor && field.number == raw_field;
    if (!known || !field.is_delimited || !(is_raw || known->type == PROTOBUF_C_TYPE_MESSAGE)) {
      ob_buffer_append(&copy->bytes, field.whole.data, field.whole.size);
      continue;
    }
    uint64_t bit = UINT64_C(1) << (known - type->fields);
    if (known->label != PROTOBUF_C_LABEL_REPEATED && (seen & bit))
      return ob_fail(OB_ERROR_DATA, "a second `%s` is at byte %zu", known->name, at);
    seen |= bit;
    static const uint8_t raw_tag = RAW_DATA_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (is_raw) field.tag = (ob_bytes){&raw_tag, 1};
    ob_buffer_append(&copy->bytes, field.tag.data, field.tag.size);
    ob_buffer_extend(&copy->bytes, LENGTH_SIZE); // a varint may be longer than it need be
    size_t first = copy->bytes.size;
    if (is_raw)
      ob_buffer_append(&copy->bytes, &field.contents, sizeof field.contents);
    else
      OB_TRY(add_outline(copy, known->descriptor, field.contents, depth + 1));
    size_t size = copy->bytes.size - first;
    for (size_t i = 0; i < LENGTH_SIZE; i++)
      copy->bytes.data[first - LENGTH_SIZE + i] =
          (uint8_t)((size >> 7 * i & 0x7f) | (i + 1 < LENGTH_SIZE ? 0x80 : 0));
  }
  return NULL;
}

ob_error *ob_onnx_visit(ProtobufCMessage *message, ob_onnx_visitor *visit, void *context) {
  OB_TRY(visit(message, context));
  const ProtobufCMessageDescriptor *type = message->descriptor;
  for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields;
       field++) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const void *quantifier = (char *)message + field->quantifier_offset;
    if ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id)
      continue;
    void *member = (char *)message + field->offset;
    bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
    ProtobufCMessage **inner = is_list ? *(ProtobufCMessage ***)member : member;
    size_t count = is_list ? *(const size_t *)quantifier : *inner != NULL;
    for (size_t i = 0; i < count; i++) OB_TRY(ob_onnx_visit(inner[i], visit, context));
  }
  return NULL;
}

static ob_error *restore_raw_data(ProtobufCMessage *message, void *whole) {
  Onnx__TensorProto *tensor = (Onnx__TensorProto *)message;
  if (message->descriptor != &onnx__tensor_proto__descriptor || !tensor->has_raw_data) return NULL;
  ob_bytes real;
  memcpy(&real, tensor->raw_data.data, sizeof real);
  real = ob_patchwork_resolve(whole, real);
  tensor->raw_data = (ProtobufCBinaryData){real.size, (uint8_t *)real.data};
  return NULL;
}

static void *allocate(void *arena, size_t size) {
  return ob_arena_alloc(arena, size, 1);
}

static void leave_to_arena(void *arena, void *block) {
  (void)arena;
  (void)block;
}

ob_error *ob_onnx_unpack(const ProtobufCMessageDescriptor *type, ob_bytes bytes,
                         const ob_patchwork *whole, ob_arena *arena,
                         ProtobufCMessage **out_message) {
  if (bytes.size > INT32_MAX)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "an ONNX file can't be larger than 2 GiB"),
                         "save the model with its weights as external data");
  outline copy = {bytes.data};
  ob_error *error = add_outline(&copy, type, bytes, 0);
  ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
  *out_message =
      error ? NULL : protobuf_c_message_unpack(type, &allocator, copy.bytes.size, copy.bytes.data);
  ob_buffer_clear(&copy.bytes);
  if (error) return error;
  if (!*out_message) return ob_fail(OB_ERROR_DATA, "its fields are not those of an ONNX file");
  return ob_onnx_visit(*out_message, restore_raw_data, (void *)whole);
}
