// Protocol buffer messages, without copies of the weights.
#pragma once

#include <onnx.pb-c.h>

#include "formats/patchwork.h"

// Unpacks a message into the arena. Tensors' `raw_data` points into `bytes`, or into the loans of
// `whole`, which may be NULL. Nesting and size are checked first, since protobuf-c recurses and
// allocates without limit.
OB_MUST_USE ob_error *ob_onnx_unpack(const ProtobufCMessageDescriptor *type, ob_bytes bytes,
                                     const ob_patchwork *whole, ob_arena *arena,
                                     ProtobufCMessage **out_message);

// Large `raw_data` that the message shares with `lender` is lent, not copied.
OB_MUST_USE ob_error *ob_onnx_pack(const ProtobufCMessage *message, ProtobufCMessage *lender,
                                   ob_patchwork *out_file);

// Whether the bytes are a run of well-formed fields; and with a delimited one of this number.
bool ob_onnx_is_whole(ob_bytes bytes);
bool ob_onnx_has_field(ob_bytes bytes, uint32_t number);

// Calls `visit` for a message and for each message within it, until one call fails.
typedef ob_error *ob_onnx_visitor(ProtobufCMessage *message, void *context);
OB_MUST_USE ob_error *ob_onnx_visit(ProtobufCMessage *message, ob_onnx_visitor *visit,
                                    void *context);

// The contents of the message's unknown field `index`, if that is a length-delimited one of this
// number; else NULL data. Fields that are newer than our onnx.proto are read so.
ob_bytes ob_onnx_newer_field(const ProtobufCMessage *message, size_t index, uint32_t number);

static inline const char *ob_onnx_text(const char *text) {
  return text ? text : "";
}
