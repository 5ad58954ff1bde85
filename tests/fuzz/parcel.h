// One fuzz input as a model and a folder of files. seeds.py packs them.
//
// The first byte picks a model from the folder $OB_FUZZ_MODELS. Each file follows a line with
// "=8<= " and its name. "a.npz!x.npy" is a member of an archive, and the lines of a file named
// "console" get their checksums, so that mutations get past those checks.
#pragma once

#include "harness.h"

typedef struct fuzz_file {
  const char *name;
  ob_bytes contents;
} fuzz_file;

typedef struct fuzz_parcel {
  const ob_model *model;
  const char *model_path;
  fuzz_file *files;
  size_t file_count;
  ob_arena arena;
} fuzz_parcel;

fuzz_parcel fuzz_parcel_open(ob_bytes input);
void fuzz_parcel_close(fuzz_parcel *parcel); // and removes what was written

// Puts the files into the scratch folder. Names that would leave it are left out.
void fuzz_parcel_write(fuzz_parcel *parcel);

const char *fuzz_parcel_text(fuzz_parcel *parcel, const char *name); // NULL if there is none
const char *fuzz_parcel_path(fuzz_parcel *parcel, const char *name); // NULL unless it was written

// Writes one more file, and gives its path.
const char *fuzz_parcel_add(fuzz_parcel *parcel, const char *name, ob_bytes contents);
