#include "backend/table.h"

#include "backend/obstacles.h"

static const ob_binding compiled_model = {
    .name = "CompiledModel from C",
    .runtime = "LiteRT",
    .driver = "compiled-model",
    .library = "libLiteRt.so",
    .module = "ai_edge_litert",
    .install = "ai-edge-litert",
    .obstacle = ob_compiled_model_obstacle,
};
static const ob_binding python_compiled_model = {
    .name = "CompiledModel from Python",
    .runtime = "LiteRT",
    .driver = "compiled-model",
    .module = "ai_edge_litert",
    .install = "ai-edge-litert",
    .witness = &compiled_model,
};
static const ob_binding interpreter = {
    .name = "Interpreter from Python",
    .runtime = "LiteRT",
    .driver = "interpreter",
    .module = "ai_edge_litert",
    .install = "ai-edge-litert",
};
static const ob_binding classic = {
    .name = "TfLiteInterpreter from C",
    .runtime = "TensorFlow Lite",
    .driver = "classic",
    .library = "libtensorflowlite_c.so",
    .install = "add lib=PATH to name the libtensorflowlite_c.so of your board or app",
};
static const ob_binding micro = {
    .name = "MicroInterpreter from Python",
    .runtime = "TensorFlow Lite Micro",
    .driver = "tflm",
    .module = "tflite_micro",
    .install = "tflite-micro",
};

const ob_binding *const ob_bindings[] = {&compiled_model, &python_compiled_model, &interpreter,
                                         &classic, &micro};
const size_t ob_binding_count = OB_COUNT(ob_bindings);

const ob_backend ob_backends[] = {
    {"oracle", NULL, OB_BACKEND_ORACLE, .usage = "oracle[:PROFILE]",
     .summary = "opblame's own arithmetic"},
    {"litert", "xnnpack", OB_BACKEND_RUNTIME, .usage = "litert:xnnpack",
     .summary = "XNNPACK, LiteRT's default", .profile = "xnnpack",
     .bindings = {&compiled_model, &interpreter, &classic}},
    {"litert", "cpu", OB_BACKEND_RUNTIME, .usage = "litert:cpu",
     .summary = "LiteRT's builtin kernels, without XNNPACK", .profile = "cpu",
     .bindings = {&compiled_model, &interpreter, &classic}},
    {"litert", "ref", OB_BACKEND_RUNTIME, .usage = "litert:ref",
     .summary = "LiteRT's reference kernels", .profile = "ref",
     .bindings = {&compiled_model, &interpreter, &classic}},
    // A vendor builds its delegate against the system's library, so that one comes first.
    {"litert", "external", OB_BACKEND_RUNTIME, .usage = "litert:external,delegate=LIB",
     .summary = "a vendor's delegate", .bindings = {&classic, &interpreter}, .is_accelerator = true,
     .plugin_key = "delegate"},
    {"litert", "gpu", OB_BACKEND_RUNTIME, .usage = "litert:gpu",
     .summary = "LiteRT's GPU accelerator; precision=fp16 or fp32",
     .bindings = {&compiled_model, &python_compiled_model}, .is_accelerator = true,
     .key = "precision", .values = {"fp16", "fp32"},
     .needs = "a Vulkan driver; tools/setup_gpu.sh sets up a software one"},
    {"litert", "npu", OB_BACKEND_RUNTIME, .usage = "litert:npu",
     .summary = "LiteRT's NPU plugin; device=npu, gpu or cpu",
     .bindings = {&compiled_model, &python_compiled_model}, .is_accelerator = true, .key = "device",
     .values = {"npu", "gpu", "cpu"},
     .needs = "the vendor's SDK; Intel's for LiteRT 2.4.1: pip install openvino==2026.5.0"},
    {"litert", "nnapi"},
    {"tflm", NULL, OB_BACKEND_RUNTIME, .usage = "tflm", .summary = "TensorFlow Lite Micro",
     .profile = "tflm", .has_fixed_shapes = true, .bindings = {&micro}},
    {"exec", NULL, OB_BACKEND_PROGRAM, .usage = "exec:PROGRAM",
     .summary = "a program that speaks the runner protocol"},
    {"dump", NULL, OB_BACKEND_DUMP, .usage = "dump:PATH",
     .summary = "tensors in an .npz or a folder of .npy"},
    {"ort"},
    {"openvino"},
    {"torch"},
};
const size_t ob_backend_count = OB_COUNT(ob_backends);

const char *ob_binding_via(const ob_binding *binding) {
  return binding->library ? "c" : "python";
}
