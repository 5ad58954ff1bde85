#include "formats/tflite/tflite.h"

ob_error *ob_tflite_rewrite(const ob_model *model, const ob_rewrite *rewrite, ob_buffer *out_file) {
  (void)model, (void)rewrite, (void)out_file;
  return ob_fail(OB_ERROR_UNSUPPORTED, "rewriting is not implemented");
}
