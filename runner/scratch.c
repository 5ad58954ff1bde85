#include "scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *parent;
static char root[PATH_MAX]; // empty until it is made
static int working_folder = -1;

void scratch_set_parent(const char *folder) {
  parent = folder;
}

const char *scratch_folder(void) {
  const char *places[] = {parent, getenv("TMPDIR"), "/tmp", "/data/local/tmp"};
  for (size_t i = 0; i < COUNT(places) && !*root; i++) {
    if (!places[i] || *places[i] != '/') continue;
    snprintf(root, sizeof root, "%s/opblame-XXXXXX", places[i]);
    if (!mkdtemp(root)) *root = '\0';
  }
  return *root ? root : NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
  (void)status, (void)type, (void)walk;
  remove(path);
  return 0;
}

void scratch_remove(void) {
  enum { OPEN_FOLDERS = 8 };
  if (*root) nftw(root, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
  *root = '\0';
}

static bool write_file(char *path, const void *data, size_t size) {
  for (char *slash = strchr(path + strlen(root) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  FILE *file = fopen(path, "we");
  if (!file) return false;
  bool is_written = fwrite(data, 1, size, file) == size;
  return fclose(file) == 0 && is_written;
}

const char *scratch_write(const char *name, const void *data, size_t size) {
  static char path[2 * PATH_MAX];
  bool has_folder = scratch_folder() != NULL;
  snprintf(path, sizeof path, "%s/%s/", root, name);
  if (strstr(path + strlen(root), "/../")) {
    fail(FAILURE_UNSUPPORTED, "the file '%s' is outside the model's folder", name);
    return NULL;
  }
  path[strlen(path) - 1] = '\0';
  if (has_folder && write_file(path, data, size)) return path;
  fail(FAILURE_MISSING, "can't write a temporary copy of %s: %s", name, strerror(errno));
  fail_hint("set TMPDIR to a folder with room for the model");
  return NULL;
}

bool scratch_store_sidecars(message *request, job *task) {
  for (size_t i = 0; i + 1 < request->count; i++) {
    if (strcmp(request->fields[i].name, "sidecar") != 0) continue;
    field *data = &request->fields[i + 1];
    if (strcmp(data->name, "data") != 0) return fail(FAILURE_RUNTIME, "a sidecar has no data");
    if (!scratch_write(request->fields[i].value, data->value, data->size)) return false;
    free(data->value);
    *data = (field){0};
    task->folder = root;
  }
  return true;
}

bool enter_folder(const char *folder) {
  if (!folder) return true;
  working_folder = open(".", O_PATH | O_CLOEXEC);
  return (working_folder >= 0 && chdir(folder) == 0) ||
         fail(FAILURE_MISSING, "can't enter the model's folder %s: %s", folder, strerror(errno));
}

bool leave_folder(void) {
  if (working_folder < 0) return true;
  bool is_back = fchdir(working_folder) == 0;
  close(working_folder);
  working_folder = -1;
  return is_back || fail(FAILURE_MISSING, "can't return to the working folder");
}
