#include "backend/table.h"

#include <string.h>

#include "backend/obstacles.h"
#include "backend/openvino.h"
#include "backend/ort.h"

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
    .other_names = {"libtensorflowlite_jni.so", "libtensorflow-lite.so"},
};
static const ob_binding micro = {
    .name = "MicroInterpreter from Python",
    .runtime = "TensorFlow Lite Micro",
    .driver = "tflm",
    .module = "tflite_micro",
    .install = "tflite-micro",
};
static const ob_binding ort = {
    .name = "OrtApi from C",
    .runtime = "ONNX Runtime",
    .driver = "ort",
    .library = "libonnxruntime.so",
    .module = "onnxruntime",
    .in_wheel = "capi/libonnxruntime.so*",
    .install = "onnxruntime",
};
static const ob_binding python_ort = {
    .name = "InferenceSession from Python",
    .runtime = "ONNX Runtime",
    .driver = "ort",
    .module = "onnxruntime",
    .install = "onnxruntime",
};
static const ob_binding openvino = {
    .name = "Core from C",
    .runtime = "OpenVINO",
    .driver = "openvino",
    .library = "libopenvino_c.so",
    .module = "openvino",
    .in_wheel = "libs/libopenvino_c.so*",
    .install = "openvino",
};
static const ob_binding python_openvino = {
    .name = "Core from Python",
    .runtime = "OpenVINO",
    .driver = "openvino",
    .module = "openvino",
    .install = "openvino",
};

static const ob_backend_key gpu_keys[] = {{"precision", {"fp16", "fp32"}}, {NULL}};
static const ob_backend_key nnapi_keys[] = {
    {"accelerator"},
    {"precision", {"fp32", "fp16"}},
    {"cpu_fallback", {"no", "yes"}},
    {"preference", {"low_power", "fast_single_answer", "sustained_speed"}},
    {"max_partitions", .is_count = true},
    {NULL},
};
static const ob_backend_key npu_keys[] = {{"device", {"npu", "gpu", "cpu"}}, {NULL}};

const ob_backend ob_backends[] = {
    {"oracle", NULL, OB_BACKEND_ORACLE, .usage = "oracle[:PROFILE]",
     .summary = "opblame's own arithmetic"},
    {"litert", "xnnpack", OB_BACKEND_RUNTIME, .usage = "litert:xnnpack", .formats = {"tflite"},
     .summary = "XNNPACK, LiteRT's default", .profile = "xnnpack", .cpu = "litert:cpu",
     .bindings = {&compiled_model, &interpreter, &classic}},
    {"litert", "cpu", OB_BACKEND_RUNTIME, .usage = "litert:cpu", .formats = {"tflite"},
     .summary = "LiteRT's builtin kernels, without XNNPACK", .profile = "cpu",
     .arm_profile = "cpu-arm", .bindings = {&compiled_model, &interpreter, &classic}},
    {"litert", "ref", OB_BACKEND_RUNTIME, .usage = "litert:ref", .formats = {"tflite"},
     .summary = "LiteRT's reference kernels", .profile = "ref",
     .bindings = {&compiled_model, &interpreter, &classic}},
    // A vendor builds its delegate against the system's library, so that one comes first.
    {"litert", "external", OB_BACKEND_RUNTIME, .usage = "litert:external,delegate=LIB",
     .formats = {"tflite"}, .summary = "a vendor's delegate", .bindings = {&classic, &interpreter},
     .is_accelerator = true, .cpu = "litert:xnnpack", .plugin_key = "delegate"},
    {"litert", "gpu", OB_BACKEND_RUNTIME, .usage = "litert:gpu", .formats = {"tflite"},
     .summary = "LiteRT's GPU accelerator; precision=fp16 or fp32",
     .bindings = {&compiled_model, &python_compiled_model, &classic}, .is_accelerator = true,
     .cpu = "litert:xnnpack", .keys = gpu_keys,
     .fp32_in_code = "the GPU's precision option set to FP32",
     .needs = "a Vulkan driver; tools/setup_gpu.sh sets up a software one"},
    {"litert", "npu", OB_BACKEND_RUNTIME, .usage = "litert:npu", .formats = {"tflite"},
     .summary = "LiteRT's NPU plugin; device=npu, gpu or cpu",
     .bindings = {&compiled_model, &python_compiled_model}, .is_accelerator = true,
     .cpu = "litert:xnnpack", .keys = npu_keys,
     .needs = "the vendor's SDK; Intel's for LiteRT 2.4.1: pip install openvino==2026.5.0"},
    {"litert", "nnapi", OB_BACKEND_RUNTIME, .usage = "litert:nnapi", .formats = {"tflite"},
     .summary = "Android's NNAPI; accelerator=, precision=, cpu_fallback=", .bindings = {&classic},
     .is_accelerator = true, .cpu = "litert:xnnpack", .keys = nnapi_keys,
     .fp32_in_code = "the delegate's allow_fp16 set to false",
     .needs = "Android 8.1 or later, or a board's libneuralnetworks.so"},
    {"tflm", NULL, OB_BACKEND_RUNTIME, .usage = "tflm", .formats = {"tflite"},
     .summary = "TensorFlow Lite Micro", .profile = "tflm", .has_fixed_shapes = true,
     .bindings = {&micro}},
    {"ort", NULL, OB_BACKEND_RUNTIME, .usage = "ort[:PROVIDER]", .formats = {"onnx"},
     .summary = "ONNX Runtime; opt=none, basic, extended or all", .bindings = {&ort, &python_ort},
     .bindings_agree = true, .keys = ob_ort_keys, .passes_on = ob_ort_passes_on,
     .resolve = ob_ort_resolve, .cpu = "ort"},
    {"openvino", NULL, OB_BACKEND_RUNTIME, .usage = "openvino[:DEVICE]",
     .formats = {"onnx", "tflite"}, .summary = "OpenVINO; precision=fp32, fp16 or bf16",
     .bindings = {&openvino, &python_openvino}, .bindings_agree = true, .keys = ob_openvino_keys,
     .passes_on = ob_openvino_passes_on, .resolve = ob_openvino_resolve, .cpu = "openvino",
     .refusal = ob_openvino_refusal, .changes_types = true,
     .fp32_in_code = "the property INFERENCE_PRECISION_HINT=f32"},
    {"exec", NULL, OB_BACKEND_PROGRAM, .usage = "exec:PROGRAM",
     .summary = "a program that speaks the runner protocol"},
    {"dump", NULL, OB_BACKEND_DUMP, .usage = "dump:PATH[,map=FILE]",
     .summary = "tensors captured elsewhere: arrays, or a vendor's layer dump"},
    {"torch", NULL, OB_BACKEND_REFERENCE, .usage = "torch:FILE.py",
     .summary = "a PyTorch module, as diff's --ref", .needs = "PyTorch in the Python that runs it"},
};
const size_t ob_backend_count = OB_COUNT(ob_backends);

const ob_binding **ob_bindings_all(ob_arena *arena) {
  const ob_binding **all = OB_NEW(arena, const ob_binding *, ob_backend_count *OB_MAX_BINDINGS + 1);
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++)
    for (const ob_binding *const *binding = row->bindings; *binding; binding++) {
      const ob_binding **place = all;
      while (*place && *place != *binding) place++;
      *place = *binding;
    }
  return all;
}

const char *ob_binding_via(const ob_binding *binding) {
  return binding->library ? "c" : "python";
}

static bool takes_format(const ob_backend *backend, const char *format) {
  for (const char *const *taken = backend->formats; *taken; taken++)
    if (strcmp(*taken, format) == 0) return true;
  return false;
}

ob_error *ob_backend_check_format(const ob_backend_spec *spec, const ob_model *model) {
  if (!spec->backend->formats[0] || takes_format(spec->backend, model->format)) return NULL;
  ob_buffer names = {0};
  for (const ob_backend *row = ob_backends + 1; row < ob_backends + ob_backend_count; row++)
    if (takes_format(row, model->format) && strcmp(row->name, row[-1].name) != 0)
      ob_buffer_printf(&names, "%s, ", row->name);
  ob_error *error =
      ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s runs %s models, and this one is %s", spec->label,
                            spec->backend->formats[0], model->format),
                    "%s models run on %sand the oracle", model->format, ob_buffer_text(&names));
  ob_buffer_clear(&names);
  return error;
}

void ob_backend_add_precision_cures(ob_arena *arena, const char *in_code, ob_backend_spec *spec) {
  static const char *const causes[] = {"fp16-overflow", "cancellation", "non-finite",
                                       "reduced-precision"};
  ob_backend_cure *cures = OB_NEW(arena, ob_backend_cure, spec->cure_count + OB_COUNT(causes));
  for (size_t i = 0; i < spec->cure_count; i++) cures[i] = spec->cures[i];
  for (size_t i = 0; i < OB_COUNT(causes); i++)
    cures[spec->cure_count++] = (ob_backend_cure){causes[i], "precision", "fp32", in_code};
  spec->cures = cures;
}

const ob_float_format *ob_lower_precision(const char *name) {
  static const ob_float_format *const lower[] = {&ob_tf32, &ob_fp16, &ob_bf16};
  for (size_t i = 0; i < OB_COUNT(lower); i++)
    if (strcmp(name, lower[i]->name) == 0) return lower[i];
  return NULL;
}
