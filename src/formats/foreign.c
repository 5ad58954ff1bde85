// Files that users pass in place of a model.
#include <string.h>

#include "formats/format.h"

static const char convert[] = "convert the model to a .tflite or .onnx file, and pass that";

static const struct foreign_file {
  size_t at;
  const char *magic;
  const char *what;
  const char *hint;
} foreign_files[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the model itself",
     "run `git lfs pull` in its repository"},
    {0, "<", "a web page or XML, not a TFLite or ONNX model",
     "if it was downloaded, fetch the raw file instead of the page that shows it"},
    {0, "PK\3\4", "a zip archive, not a TFLite or ONNX model",
     "unzip it and pass the model inside; convert a Keras or PyTorch model first"},
    {0, "\x1f\x8b", "a gzip archive, not a TFLite or ONNX model", "unpack it and pass the model"},
    {0, "\x89HDF", "an HDF5 (Keras) file, not a TFLite or ONNX model", convert},
    {0, "\x93NUMPY", "a NumPy array, not a model", "name the model first, and inputs with -i"},
    {0, "LITERTLM", "a LiteRT-LM bundle, not a single model", "extract the .tflite file from it"},
    {4, "ORTM", "in ONNX Runtime's own .ort format", "pass the .onnx file that it was made from"},
    {0, "GGUF", "a GGUF file, not a TFLite or ONNX model", convert},
    {8, "{\"", "probably a safetensors file, which has weights but no graph", convert},
    // The tags that these protocol buffers start with.
    {0, "\x08", "a protocol buffer with no ONNX graph: a tensor, TensorFlow's model, or cut short",
     "pass a whole .tflite or .onnx file; name the model first, and inputs with -i"},
};

ob_error *ob_foreign_file_error(ob_bytes file) {
  static const char fetch[] = "copy or download the model again";
  if (file.size == 0) return ob_error_hint(ob_fail(OB_ERROR_DATA, "the file is empty"), fetch);
  if (file.size < 8)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "the file is truncated: too short for a model"),
                         fetch);
  for (size_t i = 0; i < OB_COUNT(foreign_files); i++) {
    const struct foreign_file *kind = &foreign_files[i];
    size_t length = strlen(kind->magic);
    if (kind->at + length <= file.size && memcmp(file.data + kind->at, kind->magic, length) == 0)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "it is %s", kind->what), "%s", kind->hint);
  }
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "it is not a TFLite or ONNX model"),
      "pass a .tflite or .onnx file; an encrypted or embedded model must be extracted first");
}
