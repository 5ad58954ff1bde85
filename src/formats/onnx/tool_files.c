// The layout of ONNX's own test cases, which onnx_test_runner and onnxruntime_perf_test take.
#include "formats/onnx/edit.h"

ob_sidecar ob_onnx_tool_file(const ob_model *model, size_t run, bool is_input, size_t port,
                             const ob_array *array, ob_arena *arena) {
  const ob_graph *graph = &model->graphs[0];
  ob_shape shape = array->shape;
  Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
  proto.name = (char *)graph->tensors[is_input ? graph->inputs[port] : graph->outputs[port]].name;
  proto.dims = shape.dims;
  proto.n_dims = (size_t)shape.rank;
  proto.has_data_type = proto.has_raw_data = true;
  proto.data_type = ob_onnx_type_code(array->dtype, 0);
  proto.raw_data = (ProtobufCBinaryData){ob_array_size(array), array->data};
  uint8_t *packed = OB_NEW(arena, uint8_t, onnx__tensor_proto__get_packed_size(&proto));
  return (ob_sidecar){ob_arena_format(arena, "test_data_set_%zu/%s_%zu.pb", run,
                                      is_input ? "input" : "output", port),
                      {packed, onnx__tensor_proto__pack(&proto, packed)}};
}

const char *ob_onnx_tool_commands(const ob_model *model, ob_arena *arena) {
  (void)model, (void)arena;
  return "onnx_test_runner .\npolygraphy run model.onnx --onnxrt --load-inputs inputs.json\n";
}
