#include "backend/torch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/loss.h"
#include "backend/paths.h"
#include "backend/python.h"
#include "backend/table.h"
#include "backend/wire.h"

static const char prefix[] = "torch:", usage[] = "torch:FILE.py[:NAME][,python=PATH]";

// Importing PyTorch and fetching weights are no part of the work that --timeout limits.
static const double seconds_to_load = 600;

enum { MOST_FIELDS = 1 << 22 };

struct ob_torch {
  ob_job job;
  ob_wire wire;
  const char *label;
  int threads;
  double timeout, limit; // of a run, and of the current exchange
};

typedef struct ob_field {
  const char *name, *text;
  ob_array array; // of a `value`
} ob_field;

typedef struct ob_message {
  const ob_field *fields;
  size_t count;
} ob_message;

bool ob_torch_is_named(const char *text) {
  return strncmp(text, prefix, strlen(prefix)) == 0 || strcmp(text, "torch") == 0;
}

static const char *text_of(const ob_message *message, const char *name, const char *fallback) {
  for (size_t i = 0; i < message->count; i++)
    if (strcmp(message->fields[i].name, name) == 0) return message->fields[i].text;
  return fallback;
}

static bool read_message(ob_wire *wire, ob_arena *arena, ob_message *out_message) {
  ob_buffer list = {0};
  ob_wire_line line;
  bool is_sound;
  while ((is_sound = ob_wire_get_field(wire, &line)) && *line.name) {
    ob_field field = {ob_arena_format(arena, "%s", line.name)};
    is_sound = ob_wire_get_text(wire, line.size, arena, &field.text) &&
               (strcmp(field.name, "value") != 0 ||
                ob_wire_get_array(wire, field.text, arena, &field.array)) &&
               (list.size / sizeof field < MOST_FIELDS ||
                ob_wire_reject(wire, "the module has too many layers"));
    if (!is_sound) break;
    ob_buffer_append(&list, &field, sizeof field);
  }
  out_message->count = list.size / sizeof(ob_field);
  out_message->fields = ob_arena_copy(arena, ob_buffer_text(&list), list.size);
  ob_buffer_clear(&list);
  return is_sound;
}

static ob_error *fail_lost(ob_torch *torch, const char *activity) {
  ob_error *error = ob_explain_loss(&torch->job, torch->wire.violation, torch->limit, activity);
  return error->code == OB_ERROR_CRASH
             ? ob_error_hint(error,
                             "see that the module loads and runs in that Python without opblame")
             : error;
}

static ob_error *receive(ob_torch *torch, const char *activity, ob_arena *arena,
                         ob_message *out_message) {
  ob_wire_line kind;
  if (!ob_wire_get_kind(&torch->wire, &kind) || !read_message(&torch->wire, arena, out_message))
    return fail_lost(torch, activity);
  if (strcmp(kind.name, "error") != 0) return NULL;
  ob_error *error = ob_fail(OB_ERROR_BACKEND, "%s", text_of(out_message, "message", "it failed"));
  error = ob_error_hint(error, "%s",
                        text_of(out_message, "hint",
                                "correct the file, or name the Python that it works in with "
                                "python= or OPBLAME_PYTHON"));
  return ob_error_log(error, text_of(out_message, "log", ""));
}

// Fills in the words of the runner's command: Python, the runner, the file and perhaps a name.
static ob_error *parse(const char *text, ob_arena *arena, const char **command) {
  static const char python_key[] = ",python=";
  char *path = ob_arena_format(arena, "%s", strchr(text, ':') ? text + strlen(prefix) : "");
  char *option = strstr(path, python_key);
  command[0] = option ? option + strlen(python_key) : ob_default_python(arena);
  if (option) *option = '\0';
  char *colon = strrchr(path, ':');
  if (colon && access(path, F_OK) != 0) {
    *colon = '\0';
    command[3] = colon + 1;
  }
  command[2] = path;
  if (!*path || !*command[0] || (command[3] && strchr(command[3], ',')))
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "'%s' is incomplete, or has an unknown option", text), "write %s",
        usage);
  if (access(path, R_OK) != 0)
    return ob_error_hint(ob_fail(OB_ERROR_IO, "can't read %s", path), "write %s", usage);
  const char *extension = strrchr(path, '.');
  if (!extension || strcasecmp(extension, ".py") != 0)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is not a Python file", path),
                         "write a FILE.py with a function that loads the module and returns it");
  return ob_find_runner(arena, "opblame_torch.py", &command[1]);
}

static ob_error *start(ob_torch *torch, const char *const *command, ob_arena *arena,
                       ob_torch_info *info) {
  static const char other_python[] =
      "name a Python that has PyTorch: add ,python=PATH to the reference, or set OPBLAME_PYTHON";
  OB_TRY(ob_error_hint(ob_job_start(NULL, command, NULL, true, &torch->job), other_python));
  torch->wire.process = torch->job.process;
  torch->limit = seconds_to_load;
  ob_process_begin(torch->wire.process, seconds_to_load);
  ob_message hello, loaded = {0};
  if (!ob_wire_find_greeting(&torch->wire, "opblame-hello") ||
      !read_message(&torch->wire, arena, &hello))
    return ob_error_hint(fail_lost(torch, "while importing PyTorch"), other_python);
  const char *lack = text_of(&hello, "missing", NULL);
  if (lack) return ob_error_hint(ob_fail(OB_ERROR_MISSING, "%s", lack), other_python);
  OB_TRY(receive(torch, "while loading the module", arena, &loaded));
  const char *precision = text_of(&loaded, "precision", "");
  *info =
      (ob_torch_info){torch->label, text_of(&hello, "version", ""), text_of(&hello, "location", ""),
                      ob_lower_precision(precision), strcmp(precision, "integer") == 0};
  return NULL;
}

ob_error *ob_torch_open(const char *text, int threads, double timeout, ob_arena *arena,
                        ob_torch_info *out_info, ob_torch **out_torch) {
  const char *command[5] = {0};
  OB_TRY(parse(text, arena, command));
  ob_torch *torch = ob_alloc(1, sizeof *torch);
  torch->label = ob_arena_format(arena, "%s%s", prefix, command[2]);
  torch->threads = threads > 0 ? threads : 1;
  torch->timeout = timeout;
  ob_error *error = ob_error_context(start(torch, command, arena, out_info), "%s", torch->label);
  if (error) ob_torch_close(torch);
  *out_torch = error ? NULL : torch;
  return error;
}

void ob_torch_close(ob_torch *torch) {
  if (!torch) return;
  ob_job_destroy(&torch->job);
  free(torch);
}

static bool parse_index(const char *text, size_t limit, int32_t *out_index) {
  int64_t index;
  if (!ob_wire_parse_count(text, &index) || (uint64_t)index >= limit) return false;
  *out_index = (int32_t)index;
  return true;
}

static bool parse_layers(const ob_message *message, ob_arena *arena, ob_layers *layers) {
  ob_layer *items = OB_NEW(arena, ob_layer, message->count + 1), *layer = items;
  ob_layer_result *results = OB_NEW(arena, ob_layer_result, message->count + 1), *result = results;
  int32_t *sources = OB_NEW(arena, int32_t, message->count);
  for (const ob_field *field = message->fields; field < message->fields + message->count; field++) {
    size_t known = (size_t)(layer - items);
    if (strcmp(field->name, "layer") == 0) {
      *layer = (ob_layer){field->text, "", .sources = sources};
    } else if (strcmp(field->name, "kind") == 0) {
      layer->kind = field->text;
    } else if (strcmp(field->name, "source") == 0) {
      if (!parse_index(field->text, known, sources++)) return false;
      layer->source_count++;
    } else if (strcmp(field->name, "value") == 0) {
      if (!layer->name) return false;
      layer++->array = field->array;
    } else if (strcmp(field->name, "result") == 0) {
      if (!parse_index(field->text, known, &result->layer)) return false;
    } else if (strcmp(field->name, "name") == 0) {
      result++->name = field->text;
    }
  }
  *layers = (ob_layers){items, (size_t)(layer - items), layers->input_count, results,
                        (size_t)(result - results)};
  return layers->count >= layers->input_count && layers->count;
}

ob_error *ob_torch_run(ob_torch *torch, const char *const *names, const ob_array *inputs,
                       size_t count, ob_arena *arena, ob_layers *out_layers) {
  ob_wire *wire = &torch->wire;
  torch->limit = torch->timeout;
  ob_wire_begin(wire, "run", torch->limit);
  ob_wire_put_text(wire, "threads", "%d", torch->threads);
  for (size_t i = 0; i < count; i++) {
    ob_wire_put_text(wire, "name", "%s", names[i]);
    ob_wire_put_type(wire, "input", inputs[i].dtype, &inputs[i].shape);
    ob_wire_put(wire, "data", inputs[i].data, ob_array_size(&inputs[i]));
  }
  ob_wire_end(wire);
  static const char activity[] = "while running the module";
  ob_message message = {0};
  ob_error *error = receive(torch, activity, arena, &message);
  *out_layers = (ob_layers){.input_count = count};
  if (!error && !parse_layers(&message, arena, out_layers)) {
    ob_wire_reject(wire, "its list of layers is malformed");
    error = fail_lost(torch, activity);
  }
  return ob_error_context(error, "%s", torch->label);
}
