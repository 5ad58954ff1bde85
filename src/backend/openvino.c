#include "backend/openvino.h"

#include <ctype.h>
#include <string.h>

#include "base/choices.h"

const ob_backend_key ob_openvino_keys[] = {{"precision", {"fp32", "fp16", "bf16"}}, {NULL}};

static const char *const devices[] = {"CPU",    "GPU",   "NPU",   "AUTO",
                                      "HETERO", "MULTI", "BATCH", NULL};

static const ob_backend_cure cures[] = {
    {"saturation", "LP_TRANSFORMS_MODE", "NO", "the property LP_TRANSFORMS_MODE=NO"},
};

static char *capitals(ob_arena *arena, const char *text) {
  char *copy = ob_arena_format(arena, "%s", text);
  for (char *letter = copy; *letter; letter++) *letter = (char)toupper((unsigned char)*letter);
  return copy;
}

// Properties are words with underscores between them.
bool ob_openvino_passes_on(const ob_backend_spec *spec, const char *key) {
  (void)spec;
  return strchr(key, '_') != NULL;
}

// A vendor's plugin can bring a device of any name, which must then be typed in capitals.
static ob_error *check_device(ob_arena *arena, const char *typed, const char *device) {
  if (*typed && strcmp(typed, device) == 0) return NULL;
  size_t index;
  const char *kind = ob_arena_format(arena, "%.*s", (int)strcspn(device, ".:"), device);
  ob_error *error = ob_choices_find("device", kind, devices, &index);
  return error ? ob_error_hint(error, "%s, or any other in capitals", error->hint) : NULL;
}

static void translate_setting(ob_arena *arena, ob_backend_option *setting) {
  if (strcmp(setting->key, "precision") != 0) {
    setting->key = capitals(arena, setting->key);
    return;
  }
  setting->key = "INFERENCE_PRECISION_HINT";
  if (strncmp(setting->value, "fp", 2) == 0)
    setting->value = ob_arena_format(arena, "f%s", setting->value + 2);
}

ob_error *ob_openvino_resolve(ob_arena *arena, ob_backend_spec *spec) {
  const char *typed = spec->variant ? spec->variant : "CPU", *device = capitals(arena, typed);
  OB_TRY(check_device(arena, typed, device));
  for (size_t i = 0; i < spec->setting_count; i++) translate_setting(arena, &spec->settings[i]);
  const char *first_choice = strchr(device, ':') ? strchr(device, ':') + 1 : device;
  spec->runner_variant = device;
  bool is_cpu = strncmp(first_choice, "CPU", 3) == 0 && strcspn(first_choice, ",(") == 3;
  spec->is_accelerator = !is_cpu && strcmp(device, "AUTO") != 0;
  spec->has_optimiser = true;
  spec->cures = cures;
  spec->cure_count = OB_COUNT(cures);
  return NULL;
}
