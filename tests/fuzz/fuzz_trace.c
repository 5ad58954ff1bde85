// Traces, and the whole diff that plays one back.
#include "parcel.h"

// The manifest is a file of its own in the parcel, so that its length can change.
static void wrap_manifest(fuzz_parcel *parcel, fuzz_file *file) {
  enum { HEADER = 118 };
  ob_buffer array = {0};
  ob_buffer_append(&array, "\x93NUMPY\1\0v", 10);
  const char *header = ob_arena_format(
      &parcel->arena, "{'descr':'|u1','fortran_order':False,'shape':(%zu,)}", file->contents.size);
  ob_buffer_printf(&array, "%-*s", HEADER, header);
  ob_buffer_append(&array, file->contents.data, file->contents.size);
  file->contents.size = array.size;
  file->contents.data = (const uint8_t *)ob_buffer_finish(&array, &parcel->arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_parcel parcel = fuzz_parcel_open((ob_bytes){data, size});
  if (parcel.file_count && parcel.files->contents.size && *parcel.files->contents.data == '{')
    wrap_manifest(&parcel, parcel.files);
  fuzz_parcel_write(&parcel);
  const char *path = fuzz_parcel_path(&parcel, "trace.npz");
  fuzz_use_small_limits(true);
  if (path)
    fuzz_diff(parcel.model_path, ob_arena_format(&parcel.arena, "dump:%s", path), "oracle",
              &(ob_sample_options){0});
  fuzz_parcel_close(&parcel);
  return 0;
}
