#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/table.h"
#include "oracle/profile.h"

static const char *const choosing_keys[] = {"via", "lib", "python"};

// The names that were possible, and the one nearest to what was typed.
typedef struct choices {
  const char *typed;
  const char *nearest;
  size_t distance;
  ob_buffer list;
} choices;

static size_t edit_distance(const char *typed, const char *name) {
  size_t length = strlen(name);
  size_t *row = ob_alloc(length + 1, sizeof *row);
  for (size_t i = 0; i <= length; i++) row[i] = i;
  for (; *typed; typed++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      size_t replaced = diagonal + (tolower((unsigned char)*typed) != name[i - 1]);
      size_t shifted = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
      diagonal = row[i];
      row[i] = replaced < shifted ? replaced : shifted;
    }
  }
  size_t distance = row[length];
  free(row);
  return distance;
}

static void consider(choices *known, const char *name, const char *suggestion) {
  bool extends = strlen(name) > 2 && strcasestr(known->typed, name);
  size_t distance = extends ? 1 : edit_distance(known->typed, name);
  if (distance > (strlen(name) + 2) / 3 || (known->nearest && distance >= known->distance)) return;
  known->nearest = suggestion;
  known->distance = distance;
}

static void offer(choices *known, const char *name, const char *suggestion) {
  consider(known, name, suggestion);
  ob_buffer_printf(&known->list, "%s%s", known->list.size ? ", " : "", suggestion);
}

static ob_error *fail_unknown(const char *what, choices *known) {
  ob_error *error = ob_fail(OB_ERROR_USAGE, "unknown %s '%s'", what, known->typed);
  const char *list = ob_buffer_text(&known->list);
  if (known->nearest)
    error = ob_error_hint(error, "did you mean %s? The choices are %s", known->nearest, list);
  else
    error = ob_error_hint(error, "the choices are %s", list);
  ob_buffer_clear(&known->list);
  return error;
}

static ob_error *fail_unknown_backend(const char *name, const char *variant) {
  choices known = {.typed = variant ? variant : name};
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++) {
    if (row->kind == OB_BACKEND_PLANNED || (variant && strcmp(row->name, name) != 0)) continue;
    if (row->variant) consider(&known, row->variant, row->usage);
    offer(&known, row->name, row->usage);
  }
  if (variant) return ob_error_context(fail_unknown("variant", &known), "%s", name);
  ob_error *error = fail_unknown("backend", &known);
  return ob_error_hint(error, "%s; `opblame backends` shows which are installed", error->hint);
}

static ob_error *find_backend(const char *name, const char *variant, const ob_backend **out_row) {
  bool name_is_known = false;
  for (const ob_backend *row = ob_backends; row < ob_backends + ob_backend_count; row++) {
    if (strcmp(row->name, name) != 0) continue;
    name_is_known = true;
    bool has_fixed_variant = row->variant || row->kind == OB_BACKEND_RUNTIME;
    if (variant && has_fixed_variant && !(row->variant && strcmp(row->variant, variant) == 0))
      continue;
    *out_row = row;
    if (row->kind != OB_BACKEND_PLANNED) return NULL;
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the backend %s%s%s is not built yet", name,
                                 row->variant ? ":" : "", row->variant ? row->variant : ""),
                         "`opblame backends` lists those that are; tensors that you capture "
                         "there yourself can be judged with dump:PATH");
  }
  return fail_unknown_backend(name, name_is_known ? variant : NULL);
}

// Paths may hold an @, so it starts a place only before a known scheme.
static ob_error *refuse_place(const char *text) {
  for (const char *at = strchr(text, '@'); at; at = strchr(at + 1, '@')) {
    bool has_scheme = strncmp(at, "@ssh", 4) == 0 || strncmp(at, "@adb", 4) == 0;
    if (has_scheme && (!at[4] || strncmp(at + 4, "://", 3) == 0))
      return ob_error_hint(
          ob_fail(OB_ERROR_USAGE, "running a backend elsewhere (%.4s) is not built yet", at),
          "run opblame on that device, or start a runner there from a script: exec:SCRIPT");
  }
  return NULL;
}

// Paths may hold a comma, so one ends a value only before `key=`.
static size_t value_length(const char *text) {
  for (const char *comma = strchr(text, ','); comma; comma = strchr(comma + 1, ','))
    if (comma[1 + strcspn(comma + 1, "=,/")] == '=') return (size_t)(comma - text);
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

static ob_error *parse_options(ob_arena *arena, const char *text, ob_backend_spec *spec) {
  ob_backend_option *options = OB_NEW(arena, ob_backend_option, strlen(text));
  const char *plugin_key = spec->backend->plugin_key;
  spec->options = options;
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
    if (strcmp(key, "lib") == 0 || (plugin_key && strcmp(key, plugin_key) == 0))
      value = prefer_local_file(arena, value);
    options[spec->option_count++] = (ob_backend_option){key, value};
  }
  return NULL;
}

static ob_error *check_oracle(ob_backend_spec *spec) {
  if (spec->option_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "unknown option '%s'", spec->options[0].key),
                         "the oracle takes no options");
  spec->is_oracle = true;
  spec->profile = spec->variant;
  if (!spec->variant || ob_profile_find(spec->variant)) return NULL;
  choices known = {.typed = spec->variant};
  for (size_t i = 0; i < ob_profile_count; i++)
    offer(&known, ob_profiles[i].name, ob_profiles[i].name);
  return fail_unknown("profile", &known);
}

static ob_error *check_value(const ob_backend *backend, const char *value) {
  choices known = {.typed = value};
  for (const char *const *choice = backend->values; *choice; choice++)
    if (strcmp(*choice, value) == 0) return NULL;
  for (const char *const *choice = backend->values; *choice; choice++)
    offer(&known, *choice, *choice);
  return fail_unknown(backend->key, &known);
}

static ob_error *check_runtime(const ob_backend_spec *spec) {
  const ob_backend *backend = spec->backend;
  if (backend->plugin_key && !ob_backend_value(spec, backend->plugin_key))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s= is missing", backend->plugin_key), "write %s",
                         backend->usage);
  for (size_t i = 0; i < spec->option_count && !backend->plugin_key; i++) {
    if (!ob_backend_forwards(spec, spec->options[i].key)) continue;
    if (backend->key && strcmp(backend->key, spec->options[i].key) == 0) {
      OB_TRY(check_value(backend, spec->options[i].value));
      continue;
    }
    choices known = {.typed = spec->options[i].key};
    if (backend->key) offer(&known, backend->key, backend->key);
    for (size_t j = 0; j < OB_COUNT(choosing_keys); j++)
      offer(&known, choosing_keys[j], choosing_keys[j]);
    return fail_unknown("option", &known);
  }
  const char *via = ob_backend_value(spec, "via");
  if (via && strcmp(via, "c") != 0 && strcmp(via, "python") != 0) {
    choices known = {.typed = via};
    offer(&known, "c", "via=c");
    offer(&known, "python", "via=python");
    return fail_unknown("binding", &known);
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

// What follows the colon. `text` is left at the options.
static const char *take_variant(ob_arena *arena, const char *name, const char **text) {
  if (**text != ':') return NULL;
  const char *rest = ++*text;
  bool is_program = strcmp(name, "exec") == 0;
  if (strcmp(name, "dump") == 0 || (is_program && access(rest, F_OK) == 0))
    return take(arena, text, strlen(rest));
  return take(arena, text, is_program ? value_length(rest) : strcspn(rest, ",@"));
}

ob_error *ob_backend_parse(ob_arena *arena, const char *text, ob_backend_spec *out_spec) {
  ob_backend_spec *spec = out_spec;
  *spec = (ob_backend_spec){.text = ob_arena_format(arena, "%s", text)};
  const char *name = take(arena, &text, strcspn(text, ":,@"));
  const char *variant = take_variant(arena, name, &text);
  OB_TRY(find_backend(name, variant, &spec->backend));
  const ob_backend *backend = spec->backend;
  if (backend->kind != OB_BACKEND_DUMP) OB_TRY(refuse_place(spec->text));
  if (*text == '@')
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "unknown place '%s'", text),
                         "leave it out; @ssh://HOST and @adb are not built yet");

  spec->variant = variant ? variant : backend->variant;
  spec->label = spec->variant ? ob_arena_format(arena, "%s:%s", name, spec->variant) : name;
  spec->profile = backend->profile;
  spec->is_accelerator = backend->is_accelerator;
  spec->has_fixed_shapes = backend->has_fixed_shapes;
  ob_error *error = parse_options(arena, text, spec);
  if (error) return ob_error_context(error, "%s", spec->label);
  if (backend->kind == OB_BACKEND_ORACLE) return ob_error_context(check_oracle(spec), "oracle");
  if (backend->kind == OB_BACKEND_RUNTIME)
    return ob_error_context(check_runtime(spec), "%s", spec->label);

  if (!variant || !*variant)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "the backend %s needs a path", name), "write %s",
                         backend->usage);
  if (backend->kind == OB_BACKEND_DUMP)
    spec->dump_path = variant;
  else
    spec->variant = prefer_local_file(arena, variant);
  return NULL;
}

const char *ob_backend_value(const ob_backend_spec *spec, const char *key) {
  for (size_t i = 0; i < spec->option_count; i++)
    if (strcmp(spec->options[i].key, key) == 0) return spec->options[i].value;
  return NULL;
}

bool ob_backend_forwards(const ob_backend_spec *spec, const char *key) {
  for (size_t i = 0; i < OB_COUNT(choosing_keys); i++)
    if (strcmp(key, choosing_keys[i]) == 0) return spec->backend->kind == OB_BACKEND_PROGRAM;
  return true;
}

bool ob_backend_allows(const ob_backend_spec *spec, const ob_binding *binding) {
  const char *via = ob_backend_value(spec, "via");
  if (via ? strcmp(via, ob_binding_via(binding)) != 0 : binding->witness != NULL) return false;
  if (ob_backend_value(spec, "lib")) return binding->library != NULL;
  return binding->module || !ob_backend_value(spec, "python");
}
