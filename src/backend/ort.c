#include "backend/ort.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/choices.h"

static const char suffix[] = "ExecutionProvider";

const ob_backend_key ob_ort_keys[] = {
    {"opt", {"none", "basic", "extended", "all"}},
    {"precision"},
    {"plugin", .is_library = true},
    {"custom_ops", .is_library = true},
    {NULL},
};

// One way to set a provider's precision. Without a key there is nothing to set.
typedef struct mode {
  const char *name;
  const char *key, *value;
} mode;

typedef struct provider {
  const char *name; // without the suffix
  const char *alias;
  mode modes[5]; // the default first; ends with a NULL name
} provider;

static const provider providers[] = {
    {"CPU", NULL, {{"fp32"}, {"bf16", "mlas.enable_gemm_fastmath_arm64_bfloat16", "1"}}},
    {"CUDA", NULL, {{"tf32", "use_tf32", "1"}, {"fp32", "use_tf32", "0"}}},
    {"Tensorrt",
     "trt",
     {{"tf32"}, {"fp16", "trt_fp16_enable", "1"}, {"bf16", "trt_bf16_enable", "1"}}},
    {"NvTensorRTRTX", NULL, {{"tf32"}}},
    {"MIGraphX", NULL, {{"fp32"}, {"fp16", "migraphx_fp16_enable", "1"}}},
    {"OpenVINO", NULL, {{"fp32", "precision", "FP32"}, {"fp16", "precision", "FP16"}}},
    {"QNN",
     NULL,
     {{"fp16", "enable_htp_fp16_precision", "1"}, {"fp32", "enable_htp_fp16_precision", "0"}}},
    {"Nnapi", NULL, {{"fp32"}, {"fp16", "use_fp16", "1"}}},
    {"CoreML", NULL, {{"fp16"}}},
    {"Dml", "directml"},
    {"WebGpu"},
    {"Xnnpack"},
    {"Dnnl"},
    {"ROCM"},
    {"CANN"},
    {"ACL"},
    {"ArmNN"},
    {"VitisAI"},
    {"VSINPU"},
    {"Rknpu"},
    {"SNPE"},
    {"Azure"},
};
static const provider *const cpu = &providers[0];

#define SESSION_FLAG(key) key, "1", "the session option " key "=1"

static const ob_backend_cure cpu_cures[] = {
    {"saturation", SESSION_FLAG("session.x64quantprecision")},
    {"saturation", SESSION_FLAG("session.disable_quant_qdq")},
    {"per-channel-scale", SESSION_FLAG("session.disable_quant_qdq")},
    {"signedness", SESSION_FLAG("session.disable_quant_qdq")},
    {"fusion", SESSION_FLAG("session.disable_quant_qdq")},
};

static const provider *find_provider(const char *typed) {
  if (!typed) return cpu;
  for (const provider *row = providers; row < providers + OB_COUNT(providers); row++) {
    size_t length = strlen(row->name);
    if (strncasecmp(typed, row->name, length) == 0 &&
        (!typed[length] || strcasecmp(typed + length, suffix) == 0))
      return row;
    if (row->alias && strcasecmp(typed, row->alias) == 0) return row;
  }
  return NULL;
}

// A key with a dot is a session option, and any other is the provider's.
bool ob_ort_passes_on(const ob_backend_spec *spec, const char *key) {
  return strchr(key, '.') || find_provider(spec->variant) != cpu;
}

static ob_error *fail_unknown_provider(ob_arena *arena, const char *typed) {
  ob_choices known = {.typed = typed};
  for (size_t i = 0; i < OB_COUNT(providers); i++) {
    char *name = ob_arena_format(arena, "%s", providers[i].name);
    for (char *letter = name; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
    ob_choices_offer(&known, name, name);
  }
  ob_error *error = ob_choices_fail("provider", &known);
  return ob_error_hint(error, "%s, or any full name that ends in %s", error->hint, suffix);
}

static ob_error *translate_precision(const provider *row, ob_backend_option *setting) {
  ob_choices known = {.typed = setting->value};
  static const mode only_fp32[] = {{"fp32"}, {NULL}};
  const mode *modes = row->modes[0].name ? row->modes : only_fp32;
  for (const mode *choice = modes; choice->name; choice++) {
    if (strcasecmp(choice->name, setting->value) != 0) continue;
    *setting = (ob_backend_option){choice->key, choice->value};
    return NULL;
  }
  for (const mode *choice = modes; choice->name; choice++)
    ob_choices_offer(&known, choice->name, choice->name);
  return ob_choices_fail("precision", &known);
}

static bool means(const char *typed, const char *value) {
  if (strcasecmp(typed, "true") == 0) typed = "1";
  if (strcasecmp(typed, "false") == 0) typed = "0";
  return strcasecmp(typed, value) == 0;
}

static const ob_float_format *find_precision(const provider *row, const ob_backend_spec *spec) {
  const char *name = row->modes[0].name;
  for (size_t i = 0; i < spec->setting_count; i++) // the last one counts, as in the runtime
    for (const mode *choice = row->modes; choice->name; choice++)
      if (choice->key && strcmp(spec->settings[i].key, choice->key) == 0 &&
          means(spec->settings[i].value, choice->value))
        name = choice->name;
  return name ? ob_lower_precision(name) : NULL;
}

static ob_error *resolve_precision(ob_arena *arena, const provider *row, ob_backend_spec *spec) {
  for (size_t i = 0; i < spec->setting_count; i++) {
    if (strcmp(spec->settings[i].key, "precision") != 0) continue;
    OB_TRY(translate_precision(row, &spec->settings[i]));
    if (!spec->settings[i].key) spec->settings[i] = spec->settings[--spec->setting_count];
    break;
  }
  spec->precision = find_precision(row, spec);
  for (const mode *choice = row->modes; spec->precision && choice->name; choice++) {
    if (strcmp(choice->name, "fp32") != 0) continue;
    const char *in_code = choice->key ? ob_arena_format(arena, "the provider option %s=%s",
                                                        choice->key, choice->value)
                                      : "the provider's default precision";
    ob_backend_add_precision_cures(arena, in_code, spec);
  }
  return NULL;
}

ob_error *ob_ort_resolve(ob_arena *arena, ob_backend_spec *spec) {
  const provider *row = find_provider(spec->variant);
  if (!row && !strstr(spec->variant, suffix)) return fail_unknown_provider(arena, spec->variant);
  spec->runner_variant = row ? ob_arena_format(arena, "%s%s", row->name, suffix) : spec->variant;
  spec->is_accelerator = row != cpu;
  if (row == cpu && ob_backend_value(spec, "plugin"))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "plugin= needs the name of its provider"),
                         "write ort:PROVIDER,plugin=LIB, as in ort:webgpu,plugin=LIB");
  if (row == cpu) {
    spec->profile = "ort";
    spec->cures = cpu_cures;
    spec->cure_count = OB_COUNT(cpu_cures);
  }
  const ob_backend_key *opt = &ob_ort_keys[0];
  const char *level = ob_backend_value(spec, opt->name);
  ob_backend_levels *levels = &spec->levels;
  *levels = (ob_backend_levels){opt->name, opt->values};
  while (levels->values[levels->count]) levels->count++;
  OB_TRY(ob_choices_find(opt->name, level ? level : "all", opt->values, &levels->current));
  spec->has_optimiser = levels->current > 0;
  return row ? resolve_precision(arena, row, spec) : NULL;
}
