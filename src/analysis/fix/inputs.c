// The inputs of the models that diff checks, as files.
#include "analysis/fix/repair.h"
#include "data/names.h"
#include "data/trace_writer.h"

static ob_error *write_stacks(ob_npz_writer *writer, const ob_model *model, size_t graph,
                              const ob_input_source *source, ob_arena *arena) {
  const ob_graph *own = &model->graphs[graph];
  ob_npz_member **stacks = OB_NEW(arena, ob_npz_member *, own->input_count);
  for (size_t i = 0; i < own->input_count; i++)
    stacks[i] = ob_npz_stack(writer, ob_names_call(model, graph, own->inputs[i], arena));
  ob_error *error = NULL;
  for (size_t s = 0; !error && s < source->count; s++) {
    ob_arena scratch = {0};
    ob_array *inputs = OB_NEW(&scratch, ob_array, own->input_count);
    error = source->read(source->context, s, &scratch, inputs);
    for (size_t i = 0; !error && i < own->input_count; i++)
      error = ob_npz_append(writer, stacks[i], &inputs[i]);
    ob_arena_clear(&scratch);
  }
  return error ? error : ob_npz_save(writer);
}

ob_error *ob_repair_write_inputs(ob_repair *repair, const char *name, const ob_model *model,
                                 const ob_input_source *source, ob_sample_options *out_samples) {
  *out_samples = (ob_sample_options){.samples = source->count};
  if (!model->graphs[repair->graph].input_count) return NULL;
  const char **path = OB_NEW(repair->arena, const char *, 1);
  OB_TRY(ob_repair_scratch_path(repair, name, path));
  out_samples->inputs = path;
  out_samples->input_count = 1;
  ob_npz_writer *writer;
  OB_TRY(ob_npz_begin(*path, &writer));
  ob_error *error = write_stacks(writer, model, repair->graph, source, repair->arena);
  ob_npz_end(writer);
  return error;
}

static ob_error *read_sample(void *samples, size_t index, ob_arena *arena, ob_array *out_inputs) {
  return ob_samples_read(samples, index, arena, out_inputs);
}

// Generated inputs follow the ops that read them, so a rewritten model would get others, and
// could pass only because they don't show the fault.
ob_error *ob_repair_same_samples(ob_repair *repair, ob_sample_options *out_samples) {
  const ob_sample_options *given = &repair->options->diff.samples;
  bool is_all_given = true;
  for (size_t i = 0; i < repair->original.model->graphs[repair->graph].input_count; i++)
    is_all_given &= ob_samples_is_given(repair->samples, i);
  if (!is_all_given && !repair->pinned.input_count) {
    ob_input_source source = {read_sample, repair->samples, ob_samples_count(repair->samples)};
    OB_TRY(ob_repair_write_inputs(repair, "samples.npz", repair->original.model, &source,
                                  &repair->pinned));
    repair->pinned.shapes = given->shapes;
    repair->pinned.shape_count = given->shape_count;
  }
  *out_samples = is_all_given ? *given : repair->pinned;
  return NULL;
}
