// Files, folders and the members of .npz archives, listed alike and read in pieces.
#pragma once

#include "base/memory.h"

typedef enum ob_entry_kind {
  OB_ENTRY_STRAY, // hidden, or of no kind that holds tensors
  OB_ENTRY_FOLDER,
  OB_ENTRY_NPZ, // or a file of Polygraphy's
  OB_ENTRY_NPY,
  OB_ENTRY_TENSOR, // ONNX's .pb
  OB_ENTRY_IMAGE,
  OB_ENTRY_RAW,
} ob_entry_kind;

typedef struct ob_entry {
  ob_entry_kind kind;
  const char *path; // for a member, its archive's
  const char *name; // the file's or the member's own
  const char *key;  // the name without its extension
  bool is_member;
  uint64_t member;
  uint64_t size;
  const struct ob_entry *parent;
  uint64_t device, inode;
  int64_t modified; // in seconds
  bool is_polygraphy;
  const char *runner;      // what followed a '#' in the path that the user named, or NULL
  const uint8_t *contents; // of a member that is in memory, or NULL
} ob_entry;

// A path that the user named. A file of no known kind is taken as raw.
OB_MUST_USE ob_error *ob_entry_at(const char *path, ob_arena *arena, ob_entry *out_entry);

// What a folder or an archive holds, in natural order. `parent` must outlive the result.
OB_MUST_USE ob_error *ob_entry_list(const ob_entry *parent, ob_arena *arena, ob_entry **out_entries,
                                    size_t *out_count);

const char *ob_entry_place(const ob_entry *entry, ob_arena *arena); // "in/x.npy", "in.npz[x]"
const char *ob_entry_label(const ob_entry *entry, ob_arena *arena); // from below the named path

// Orders "a2" before "a10". Only equal texts give 0.
int ob_natural_compare(const char *a, const char *b);

// Keeps the last file open, and its place in each member. Start it as {0}.
typedef struct ob_reader {
  const char *path;
  int descriptor;
  struct zip *archive;
  struct ob_member_stream *streams;
  size_t stream_count;
} ob_reader;

// Going back in a compressed member starts it again; going on costs only the bytes passed.
OB_MUST_USE ob_error *ob_reader_read(ob_reader *reader, const ob_entry *entry, uint64_t offset,
                                     void *out_data, size_t size);
void ob_reader_rewind(ob_reader *reader, const ob_entry *entry); // frees its place in a member
void ob_reader_close(ob_reader *reader);

// Counts things and remembers the first few, for "a, b, c and 9 more". Start it as {0}.
typedef struct ob_tally {
  size_t count;
  const char *first[4];
} ob_tally;

void ob_tally_add(ob_tally *tally, const char *name);
const char *ob_tally_text(const ob_tally *tally, ob_arena *arena);
