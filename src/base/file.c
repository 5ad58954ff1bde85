#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/temporary.h"

ob_error *ob_file_map(const char *path, ob_bytes *out_bytes) {
  *out_bytes = (ob_bytes){0};
  const char *problem = NULL;
  struct stat status;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0 || fstat(fd, &status) != 0) {
    problem = strerror(errno);
  } else if (!S_ISREG(status.st_mode)) {
    problem = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  } else if (status.st_size > 0) {
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
      problem = strerror(errno);
    else
      *out_bytes = (ob_bytes){data, (size_t)status.st_size};
  }
  if (fd >= 0) close(fd);
  if (!problem) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't read %s: %s", path, problem), "check the path");
}

void ob_file_unmap(ob_bytes *bytes) {
  if (bytes->data) munmap((void *)bytes->data, bytes->size);
  *bytes = (ob_bytes){0};
}

static bool write_stream(const char *path, const char *mode, const ob_bytes *pieces, size_t count) {
  FILE *stream = fopen(path, mode);
  if (!stream) return false;
  bool written = true;
  for (const ob_bytes *piece = pieces; written && piece < pieces + count; piece++)
    written = !piece->size || fwrite(piece->data, piece->size, 1, stream) == 1;
  return fclose(stream) == 0 && written;
}

ob_error *ob_file_write(const char *path, const void *data, size_t size) {
  return ob_file_write_pieces(path, &(ob_bytes){data, size}, 1);
}

ob_error *ob_file_write_pieces(const char *path, const ob_bytes *pieces, size_t count) {
  // Renaming would replace a device, a pipe or the link to a stream instead of writing to it.
  struct stat status;
  bool special = (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) ||
                 strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0;
  char *partial = ob_format("%s.%ld.partial", path, (long)getpid());
  ob_temporary_note(partial);
  bool written = special
                     ? write_stream(path, "ae", pieces, count)
                     : write_stream(partial, "wxe", pieces, count) && rename(partial, path) == 0;
  ob_error *error = NULL;
  if (!written) {
    error = ob_fail(OB_ERROR_IO, "can't write %s: %s", path, strerror(errno));
    unlink(partial);
  }
  ob_temporary_forget(partial);
  free(partial);
  return ob_error_hint(error, "name a file in a folder that you can write to, and that has room");
}

bool ob_file_is_same(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}
