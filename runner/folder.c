#include "folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"

char **list_folder(const char *folder, const char *pattern) {
  struct dirent **entries = NULL;
  int entry_count = scandir(folder, &entries, NULL, alphasort);
  char **paths = allocate(entry_count > 0 ? (size_t)entry_count + 1 : 1, sizeof *paths);
  size_t count = 0;
  for (int i = 0; i < entry_count; i++) {
    const char *name = entries[i]->d_name;
    if (fnmatch(pattern, name, FNM_PERIOD) == 0) {
      size_t size = strlen(folder) + strlen(name) + 2;
      paths[count] = allocate(size, 1);
      snprintf(paths[count++], size, "%s/%s", folder, name);
    }
    free(entries[i]);
  }
  free(entries);
  return paths;
}
