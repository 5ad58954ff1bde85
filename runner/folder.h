// Looking through a folder, without glob(), which Android lacks before version 9.
#pragma once

// The paths of the entries whose names fit the pattern, in order. They end with NULL.
char **list_folder(const char *folder, const char *pattern);
