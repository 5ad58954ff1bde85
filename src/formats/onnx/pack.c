// Writes a message without copying the weights that it has from another.
#include <stdlib.h>

#include "formats/onnx/message.h"

typedef struct packer {
  ProtobufCBuffer base;
  ob_patchwork *file;
  ob_buffer lendable; // of ob_bytes, sorted
} packer;

static ob_error *note_lendable(ProtobufCMessage *message, void *list) {
  const Onnx__TensorProto *tensor = (const Onnx__TensorProto *)message;
  if (message->descriptor == &onnx__tensor_proto__descriptor &&
      tensor->raw_data.len >= OB_SMALLEST_LOAN)
    ob_buffer_append(list, &(ob_bytes){tensor->raw_data.data, tensor->raw_data.len},
                     sizeof(ob_bytes));
  return NULL;
}

static int compare_places(const void *left, const void *right) {
  const ob_bytes *a = left, *b = right;
  if (a->data != b->data) return (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

// protobuf-c hands over each bytes field whole, where it lies.
static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data) {
  packer *work = (packer *)buffer;
  ob_bytes bytes = {data, size};
  size_t count = work->lendable.size / sizeof bytes;
  if (size >= OB_SMALLEST_LOAN && count &&
      bsearch(&bytes, work->lendable.data, count, sizeof bytes, compare_places))
    ob_patchwork_lend(work->file, bytes);
  else
    ob_buffer_append(&work->file->own, data, size);
}

ob_error *ob_onnx_pack(const ProtobufCMessage *message, ProtobufCMessage *lender,
                       ob_patchwork *out_file) {
  packer work = {{append}, out_file};
  OB_TRY(ob_onnx_visit(lender, note_lendable, &work.lendable));
  if (work.lendable.size)
    qsort(work.lendable.data, work.lendable.size / sizeof(ob_bytes), sizeof(ob_bytes),
          compare_places);
  protobuf_c_message_pack_to_buffer(message, &work.base);
  ob_buffer_clear(&work.lendable);
  return NULL;
}
