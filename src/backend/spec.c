#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/device/address.h"
#include "backend/interruption.h"
#include "backend/table.h"
#include "backend/words.h"
#include "base/choices.h"
#include "oracle/profile.h"

static const char dump_prefix[] = "dump:";
static const char *const choosing_keys[] = {"via", "lib", "python", "runner", "launcher"};

static ob_error *fail_unknown_backend(const char *name, const char *variant) {
  ob_choices known = {.typed = variant ? variant : name};
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++) {
    if (variant && strcmp(row->name, name) != 0) continue;
    if (row->variant) ob_choices_consider(&known, row->variant, row->usage);
    ob_choices_offer(&known, row->name, row->usage);
  }
  if (variant) return ob_error_context(ob_choices_fail("variant", &known), "%s", name);
  ob_error *error = ob_choices_fail("backend", &known);
  return ob_error_hint(error, "%s; `opblame backends` shows which are installed", error->hint);
}

static ob_error *find_backend(const char *name, const char *variant, const ob_backend **out_row) {
  *out_row = ob_backends;
  bool name_is_known = false;
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++) {
    if (strcmp(row->name, name) != 0) continue;
    name_is_known = true;
    bool has_fixed_variant = row->variant || (row->kind == OB_BACKEND_RUNTIME && !row->resolve);
    if (variant && has_fixed_variant && !(row->variant && strcmp(row->variant, variant) == 0))
      continue;
    *out_row = row;
    if (row->kind != OB_BACKEND_REFERENCE) return NULL;
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is only a reference for diff", row->usage),
                         "opblame diff MODEL --on BACKEND --ref %s", row->usage);
  }
  return fail_unknown_backend(name, name_is_known ? variant : NULL);
}

// Paths may hold a comma, so one ends a value only before `key=`, and not after a backslash.
static size_t value_length(const char *text) {
  for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ','))
    if (comma[1 + strcspn(comma + 1, "=,/")] == '=' && (comma == text || comma[-1] != '\\'))
      return (size_t)(comma - text);
  return strlen(text);
}

static char *take(ob_arena *arena, const char **text, size_t length) {
  char *piece = ob_arena_format(arena, "%.*s", (int)length, *text);
  *text += length;
  return piece;
}

// A bare name means a search of PATH or of the loader's folders, unless such a file is right here.
static const char *prefer_local_file(ob_arena *arena, const char *name) {
  return !strchr(name, '/') && access(name, F_OK) == 0 ? ob_arena_format(arena, "./%s", name)
                                                       : name;
}

static bool is_for_runner(const ob_backend_spec *spec, const char *key) {
  if (strcmp(key, "launcher") == 0) return false;
  for (size_t i = 0; i < OB_COUNT(choosing_keys); i++)
    if (strcmp(key, choosing_keys[i]) == 0) return spec->backend->kind == OB_BACKEND_PROGRAM;
  return true;
}

bool ob_backend_names_library(const ob_backend *backend, const char *name) {
  for (const ob_backend_key *key = backend->keys; key && key->name; key++)
    if (key->is_library && strcmp(key->name, name) == 0) return true;
  return strcmp(name, "lib") == 0 || strcmp(name, "runner") == 0 ||
         (backend->plugin_key && strcmp(name, backend->plugin_key) == 0);
}

static ob_error *parse_options(ob_arena *arena, const char *text, ob_backend_spec *spec) {
  ob_backend_option *options = OB_NEW(arena, ob_backend_option, strlen(text));
  spec->options = options;
  spec->settings = OB_NEW(arena, ob_backend_option, strlen(text));
  while (*text++ == ',') {
    const char *key = take(arena, &text, strcspn(text, "=,"));
    const char *value = "";
    if (*text == '=') {
      text++;
      value = take(arena, &text, value_length(text));
    }
    if (!*key || !*value)
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the option '%s' is not key=value", key),
                           "a backend is NAME[:VARIANT][,key=value...], as in litert:cpu,via=c");
    if (ob_backend_value(spec, key))
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s= is given twice", key), "keep one of them");
    if (ob_backend_names_library(spec->backend, key)) value = prefer_local_file(arena, value);
    options[spec->option_count++] = (ob_backend_option){key, value};
    if (is_for_runner(spec, key))
      spec->settings[spec->setting_count++] = (ob_backend_option){key, value};
  }
  return NULL;
}

static ob_error *check_oracle(ob_backend_spec *spec) {
  if (spec->option_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "unknown option '%s'", spec->options[0].key),
                         "the oracle takes no options");
  if (spec->place)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "it runs only here"),
                         "leave out @%s: its results are the same on every machine", spec->place);
  spec->is_oracle = true;
  spec->profile = spec->variant;
  if (!spec->variant || ob_profile_find(spec->variant)) return NULL;
  ob_choices known = {.typed = spec->variant};
  for (size_t i = 0; i < ob_profile_count; i++)
    ob_choices_offer(&known, ob_profiles[i].name, ob_profiles[i].name);
  return ob_choices_fail("profile", &known);
}

static ob_error *check_value(const ob_backend_key *key, const char *value) {
  if (key->is_count && (value[strspn(value, "0123456789")] || strlen(value) > 9))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s= takes a count, not '%s'", key->name, value),
                         "write one such as %s=3", key->name);
  size_t index;
  return key->values[0] ? ob_choices_find(key->name, value, key->values, &index) : NULL;
}

static ob_error *check_setting(const ob_backend_spec *spec, const ob_backend_option *setting) {
  const ob_backend *backend = spec->backend;
  for (const ob_backend_key *key = backend->keys; key && key->name; key++)
    if (strcmp(key->name, setting->key) == 0) return check_value(key, setting->value);
  if (backend->plugin_key || (backend->passes_on && backend->passes_on(spec, setting->key)))
    return NULL;
  ob_choices known = {.typed = setting->key};
  for (const ob_backend_key *key = backend->keys; key && key->name; key++)
    ob_choices_offer(&known, key->name, key->name);
  for (size_t i = 0; i < OB_COUNT(choosing_keys); i++)
    ob_choices_offer(&known, choosing_keys[i], choosing_keys[i]);
  return ob_choices_fail("option", &known);
}

static ob_error *check_bindings(const ob_backend_spec *spec) {
  const ob_backend *backend = spec->backend;
  const char *via = ob_backend_value(spec, "via");
  if (via && strcmp(via, "c") != 0 && strcmp(via, "python") != 0) {
    ob_choices known = {.typed = via};
    ob_choices_offer(&known, "c", "via=c");
    ob_choices_offer(&known, "python", "via=python");
    return ob_choices_fail("binding", &known);
  }
  bool has_c_binding = false;
  for (const ob_binding *const *binding = backend->bindings; *binding; binding++) {
    if (ob_backend_allows(spec, *binding)) return NULL;
    has_c_binding |= (*binding)->library != NULL;
  }
  if (!has_c_binding)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "this runtime has no C library to load"),
                         "leave out via= and lib=; python= picks the installation");
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "via=, lib= and python= rule out every binding"),
                       "use lib= with via=c, and python= with via=python");
}

static void drop_applied_cures(ob_arena *arena, ob_backend_spec *spec) {
  ob_backend_cure *open = OB_NEW(arena, ob_backend_cure, spec->cure_count);
  size_t count = 0;
  for (size_t i = 0; i < spec->cure_count; i++) {
    const char *value = ob_backend_value(spec, spec->cures[i].key);
    if (!value || strcmp(value, spec->cures[i].value) != 0) open[count++] = spec->cures[i];
  }
  spec->cures = open;
  spec->cure_count = count;
}

static ob_error *resolve_runtime(ob_arena *arena, ob_backend_spec *spec) {
  const ob_backend *backend = spec->backend;
  if (backend->plugin_key && !ob_backend_value(spec, backend->plugin_key))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s= is missing", backend->plugin_key), "write %s",
                         backend->usage);
  for (size_t i = 0; i < spec->setting_count; i++) OB_TRY(check_setting(spec, &spec->settings[i]));
  OB_TRY(check_bindings(spec));
  if (backend->resolve) OB_TRY(backend->resolve(arena, spec));
  if (backend->fp32_in_code) ob_backend_add_precision_cures(arena, backend->fp32_in_code, spec);
  drop_applied_cures(arena, spec);
  return NULL;
}

// What follows the colon. `text` is left at the options.
static const char *take_variant(ob_arena *arena, const char *name, const char **text) {
  if (**text != ':') return NULL;
  const char *rest = ++*text;
  bool is_program = strcmp(name, "exec") == 0;
  if (strcmp(name, "dump") == 0 || (is_program && access(rest, F_OK) == 0))
    return take(arena, text, strlen(rest));
  // A list of devices follows a second colon, as in openvino:HETERO:GPU,CPU.
  bool is_list = rest[strcspn(rest, ":,@")] == ':';
  return take(arena, text, is_program || is_list ? value_length(rest) : strcspn(rest, ",@"));
}

static bool is_dump(const char *text) {
  return strncmp(text, dump_prefix, strlen(dump_prefix)) == 0;
}

// Cuts the place out of `text`. It belongs at the end, but options that follow it are understood.
static ob_error *take_place(ob_arena *arena, const char **text, ob_backend_spec *spec) {
  const char *at = ob_address_find(*text);
  if (!at || is_dump(*text)) return NULL;
  const char *rest = at + 1;
  spec->place = take(arena, &rest, value_length(rest));
  *text = ob_arena_format(arena, "%.*s%s", (int)(at - *text), *text, rest);
  ob_address *address = OB_NEW(arena, ob_address, 1);
  spec->address = address;
  return ob_address_parse(arena, spec->place, address);
}

// Cuts map= and format= off the end of a dump's text, unless they are part of its path.
static void take_dump_options(ob_arena *arena, const char **text, ob_backend_spec *spec) {
  if (!is_dump(*text) || access(*text + strlen(dump_prefix), F_OK) == 0) return;
  char *copy = ob_arena_format(arena, "%s", *text);
  for (char *next = copy + strlen(copy); next > copy; next--) {
    const char **value = strncmp(next, ",map=", strlen(",map=")) == 0         ? &spec->dump_map
                         : strncmp(next, ",format=", strlen(",format=")) == 0 ? &spec->dump_format
                                                                              : NULL;
    if (!value) continue;
    if (!*value) *value = strchr(next, '=') + 1;
    *next = '\0';
  }
  *text = copy;
}

ob_error *ob_backend_parse(ob_arena *arena, const char *text, ob_backend_spec *out_spec) {
  ob_backend_spec *spec = out_spec;
  *spec = (ob_backend_spec){.text = ob_arena_format(arena, "%s", text)};
  spec->interruption = OB_NEW(arena, ob_interruption, 1);
  OB_TRY(take_place(arena, &text, spec));
  take_dump_options(arena, &text, spec);
  const char *name = take(arena, &text, strcspn(text, ":,@"));
  const char *variant = take_variant(arena, name, &text);
  OB_TRY(find_backend(name, variant, &spec->backend));
  const ob_backend *backend = spec->backend;
  if (*text == '@')
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "unknown place '%s'", text),
                         "write @ssh://[USER@]HOST[:PORT], @adb or @adb://SERIAL");

  spec->variant = variant ? variant : backend->variant;
  spec->label = spec->variant ? ob_arena_format(arena, "%s:%s", name, spec->variant) : name;
  spec->profile = backend->profile;
  spec->is_accelerator = backend->is_accelerator;
  spec->has_fixed_shapes = backend->has_fixed_shapes;
  // A program may wrap any runtime.
  spec->has_optimiser = backend->kind == OB_BACKEND_PROGRAM;
  spec->runner_variant = backend->variant;
  ob_error *error = parse_options(arena, text, spec);
  if (error) return ob_error_context(error, "%s", spec->label);
  const char *launcher = ob_backend_value(spec, "launcher");
  if (launcher) OB_TRY(ob_words_split(arena, launcher, &spec->launcher));
  spec->shares_files = backend->kind == OB_BACKEND_RUNTIME && !launcher && !spec->place;
  if (backend->kind == OB_BACKEND_ORACLE) return ob_error_context(check_oracle(spec), "oracle");
  if (backend->kind == OB_BACKEND_RUNTIME) {
    OB_TRY(ob_error_context(resolve_runtime(arena, spec), "%s", spec->label));
    spec->runs_alone = spec->is_accelerator || launcher || spec->place;
    return NULL;
  }

  spec->runs_alone = backend->kind == OB_BACKEND_PROGRAM;
  if (!variant || !*variant)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the backend %s needs a path", name), "write %s",
                         backend->usage);
  if (backend->kind == OB_BACKEND_DUMP)
    spec->dump_path = variant;
  else
    spec->variant = spec->place ? variant : prefer_local_file(arena, variant);
  return NULL;
}

ob_error *ob_backend_add_launcher(ob_arena *arena, const char *text, const char *launcher,
                                  const char **out_text) {
  const char *const *words;
  OB_TRY(ob_words_split(arena, launcher, &words));
  ob_backend_spec spec, launched;
  OB_TRY(ob_backend_parse(arena, text, &spec));
  if (spec.is_oracle || spec.dump_path)
    return ob_fail(OB_ERROR_USAGE, "%s has no runner for a launcher to start", spec.label);
  if (spec.launcher) return ob_fail(OB_ERROR_USAGE, "%s has a launcher already", spec.label);
  OB_TRY(ob_backend_with_option(arena, &spec, "launcher", ob_words_join(arena, words), &launched));
  *out_text = launched.text;
  return NULL;
}

ob_error *ob_backend_with_option(ob_arena *arena, const ob_backend_spec *spec, const char *key,
                                 const char *value, ob_backend_spec *out_spec) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", spec->label);
  for (size_t i = 0; i < spec->option_count; i++)
    if (strcmp(spec->options[i].key, key) != 0)
      ob_buffer_printf(&text, ",%s=%s", spec->options[i].key, spec->options[i].value);
  ob_buffer_printf(&text, ",%s=%s", key, value);
  if (spec->place) ob_buffer_printf(&text, "@%s", spec->place);
  ob_interruption *interruption = spec->interruption;
  ob_error *error = ob_backend_parse(arena, ob_buffer_finish(&text, arena), out_spec);
  out_spec->interruption = interruption;
  return error;
}

const char *ob_backend_value(const ob_backend_spec *spec, const char *key) {
  for (size_t i = 0; i < spec->option_count; i++)
    if (strcmp(spec->options[i].key, key) == 0) return spec->options[i].value;
  return NULL;
}

bool ob_backend_allows(const ob_backend_spec *spec, const ob_binding *binding) {
  const char *via = ob_backend_value(spec, "via");
  if (via ? strcmp(via, ob_binding_via(binding)) != 0 : binding->witness != NULL) return false;
  if (ob_backend_value(spec, "lib") || ob_backend_value(spec, "runner"))
    return binding->library != NULL;
  return binding->module || !ob_backend_value(spec, "python");
}
