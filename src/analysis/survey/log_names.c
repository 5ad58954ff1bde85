#include "analysis/survey/log_names.h"

#include <ctype.h>
#include <string.h>

static const char separators[] = "_-. ";

// A number may follow each, as in run2 or fp16.
static const char *const other_words[] = {
    "cpu",      "gpu",    "npu",       "dsp",    "nnapi",  "xnnpack", "hexagon",
    "opencl",   "opengl", "fp",        "int",    "thread", "threads", "delegate",
    "external", "tflite", "benchmark", "bench",  "logcat", "log",     "logs",
    "run",      "result", "results",   "output", "out",    "stdout",  "model",
};

static bool is_other_word(const char *word, size_t length) {
  while (length && isdigit((unsigned char)word[length - 1])) length--;
  for (size_t i = 0; i < OB_COUNT(other_words); i++)
    if (strlen(other_words[i]) == length && strncasecmp(word, other_words[i], length) == 0)
      return true;
  return false;
}

static size_t stem_length(const char *name) {
  const char *dot = strrchr(name, '.');
  return dot && isalpha((unsigned char)dot[1]) ? (size_t)(dot - name) : strlen(name);
}

static void append_remainder(ob_buffer *name, const char *part, const char *model) {
  size_t model_length = model ? stem_length(model) : 0;
  bool is_first = true;
  for (const char *word = part; *(word += strspn(word, separators));) {
    size_t length = strcspn(word, separators);
    if (model_length && strncasecmp(word, model, model_length) == 0 &&
        strchr(separators, word[model_length])) {
      length = model_length;
    } else if (!is_other_word(word, length)) {
      if (name->size) ob_buffer_printf(name, "%c", is_first ? '/' : word[-1]);
      ob_buffer_append(name, word, length);
      is_first = false;
    }
    word += length;
  }
}

const char *ob_device_from_path(const char *below, const char *model, ob_arena *arena) {
  ob_buffer name = {0};
  char *file = ob_arena_format(arena, "%s", below);
  while (strchr(file, '/')) append_remainder(&name, strsep(&file, "/"), model);
  file[stem_length(file)] = 0;
  if (!name.size) append_remainder(&name, file, model);
  return ob_buffer_finish(&name, arena);
}
