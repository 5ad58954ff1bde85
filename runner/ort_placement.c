#include "ort_placement.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ort_provider.h"
#include "scratch.h"

enum { MAX_KERNELS = 1 << 16 }; // a loop's are listed again for each turn

static char prefix[PATH_MAX]; // of the latest session's profile
static FILE *profile;

void ort_ask_for_placement(void *session_options) {
  static int session_count;
  ort_problem(
      ort.AddSessionConfigEntry(session_options, "session.record_ep_graph_assignment_info", "1"));
  if (!scratch_folder()) return;
  snprintf(prefix, sizeof prefix, "%s/opblame-profile-%d", scratch_folder(), ++session_count);
  ort_problem(ort.EnableProfiling(session_options, prefix));
}

static bool add_share(const void *share, placement *where) {
  const char *provider;
  const void *const *nodes;
  size_t count;
  if (ort_problem(ort.EpAssignedSubgraph_GetEpName(share, &provider)) ||
      ort_problem(ort.EpAssignedSubgraph_GetNodes(share, &nodes, &count)))
    return false;
  bool is_delegated = strcmp(provider, ORT_CPU_PROVIDER) != 0;
  for (size_t i = 0; i < count; i++) {
    step node = {-1, -1, is_delegated ? where->partitions : -1, provider};
    if (ort_problem(ort.EpAssignedNode_GetOperatorType(nodes[i], &node.op)) ||
        ort_problem(ort.EpAssignedNode_GetName(nodes[i], &node.name)))
      return false;
    add_step(&where->steps, node);
  }
  where->nodes += (int64_t)count;
  where->delegated += is_delegated ? (int64_t)count : 0;
  where->partitions += is_delegated;
  return true;
}

void ort_read_placement(const void *session, placement *out_placement) {
  const void *const *shares = NULL;
  size_t count = 0;
  *out_placement = (placement){0};
  bool is_told = ort.Session_GetEpGraphAssignmentInfo &&
                 !ort_problem(ort.Session_GetEpGraphAssignmentInfo(session, &shares, &count));
  for (size_t i = 0; is_told && i < count; i++) is_told = add_share(shares[i], out_placement);
  if (!is_told) *out_placement = (placement){-1, -1, -1};
  // A provider with a kernel for each op is given its nodes one by one, which says nothing.
  if (out_placement->delegated > 1 && out_placement->partitions == out_placement->delegated)
    out_placement->partitions = -1;
}

void ort_hold_profile(void) {
  DIR *folder = *prefix ? opendir(scratch_folder()) : NULL;
  if (!folder) return;
  for (const struct dirent *entry; !profile && (entry = readdir(folder));) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), entry->d_name);
    if (strncmp(path, prefix, strlen(prefix)) == 0) profile = fopen(path, "re");
  }
  closedir(folder);
}

// The start of the text that follows a key in a line of JSON, or NULL.
static char *find_text(char *line, const char *key) {
  char *found = strstr(line, key);
  char *quote = found ? strchr(found + strlen(key), '"') : NULL;
  return quote ? quote + 1 : NULL;
}

void ort_read_kernels(void *session, step_list *out_kernels) {
  void *allocator;
  char *path, *line = NULL;
  if (ort_problem(ort.GetAllocatorWithDefaultOptions(&allocator)) ||
      ort_problem(ort.SessionEndProfiling(session, allocator, &path)) || !profile)
    return;
  for (size_t size = 0; out_kernels->count < MAX_KERNELS && getline(&line, &size, profile) > 0;) {
    char *name = find_text(line, "\"name\""), *name_end = strstr(line, "_kernel_time\"");
    char *op = find_text(line, "\"op_name\""), *provider = find_text(line, "\"provider\"");
    if (!name || !name_end || !op || !provider) continue;
    *name_end = op[strcspn(op, "\"")] = provider[strcspn(provider, "\"")] = '\0';
    int64_t partition = strcmp(provider, ORT_CPU_PROVIDER) == 0 ? -1 : 0;
    add_step(out_kernels, (step){-1, -1, partition, provider, op, name});
  }
  free(line);
  fclose(profile);
}
