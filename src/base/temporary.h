// Temporary files and folders, so that an interrupt or a lack of memory leaves none behind.
#pragma once

// Call the first before the path can exist, and the second once it is gone or renamed. `path` is
// borrowed until then, and is told by its address: mkdtemp may fill it in meanwhile.
void ob_temporary_note(const char *path);
void ob_temporary_forget(const char *path);

// Removes a file, or a folder with all that it holds. It follows no links.
void ob_remove_tree(const char *path);

// Removes all that this process has noted. A signal handler may call it.
void ob_temporary_remove_all(void);
