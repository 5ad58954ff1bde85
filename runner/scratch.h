// A private folder for runtimes that take files and not bytes. It lasts while the model loads;
// what a runtime has opened or mapped by then stays good.
#pragma once

#include "driver.h"

void scratch_set_parent(const char *folder); // NULL: the system's folder for temporary files
const char *scratch_folder(void);            // makes it; NULL if that fails
void scratch_remove(void);

// Returns the file's path, or NULL after a call to fail(). `name` may have folders in it.
const char *scratch_write(const char *name, const void *data, size_t size);

// Moves the request's sidecars into the folder, which becomes the job's.
bool scratch_store_sidecars(message *request, job *task);

// Runtimes look for the sidecars of a model in memory in the working folder. `folder` may be NULL.
bool enter_folder(const char *folder);
bool leave_folder(void);
