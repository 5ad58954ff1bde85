#include "analysis/defects/lab.h"

#include <string.h>

#include "analysis/precision.h"
#include "oracle/binding.h"

// As in the judge: the runs move values as far as any backend may, but few don't reach the
// extremes.
enum { SPREAD_RUNS = 8, SPREAD_MARGIN = 3 };

static size_t head_of(const ob_lab *lab) {
  return lab->faulty->unit.node_count - 1;
}

static const ob_node *node_of(const ob_lab *lab, size_t member) {
  return &lab->graph->nodes[lab->faulty->unit.nodes[member]];
}

// The output that the unit goes on from.
static size_t target_of(const ob_lab *lab, size_t member) {
  if (member == head_of(lab)) return lab->target;
  const ob_node *node = node_of(lab, member);
  for (size_t output = 0; node->output_count > 1 && output < node->output_count; output++)
    for (size_t later = member + 1; later <= head_of(lab); later++)
      for (size_t i = 0; i < node_of(lab, later)->input_count; i++)
        if (node_of(lab, later)->inputs[i] == node->outputs[output]) return output;
  return 0;
}

static bool follows_op(const ob_lab *lab, size_t member) {
  const ob_node *node = node_of(lab, member);
  for (size_t earlier = member; earlier-- > 0;) // the nearest is the likeliest
    for (size_t i = 0; !lab->decoders[lab->faulty->unit.nodes[earlier]] && i < node->input_count;
         i++)
      if (node->inputs[i] == node_of(lab, earlier)->outputs[0]) return true;
  return false;
}

static ob_site site_on(ob_lab *lab, const ob_scene *scene, const ob_array *values, size_t member,
                       ob_arena *arena) {
  const ob_node *node = node_of(lab, member);
  size_t target = target_of(lab, member);
  bool is_head = member == head_of(lab);
  ob_bound_node bound;
  // The unit has been computed on these values, but a hypothesis can spoil a later op's parameters.
  ob_error *error = ob_bind(lab->graph, node, values, arena, &bound);
  ob_site site = {
      .arena = arena,
      .machine = lab->machine,
      .graph = lab->faulty->graph,
      .values = values,
      .actual = is_head ? scene->actual : NULL,
      .tolerance = {lab->format, lab->format},
      .usual = {is_head ? lab->float_rule : NULL},
      .follows_op = follows_op(lab, member),
      .target = target,
      .stated = error ? &lab->graph->tensors[node->outputs[target]] : bound.results[target],
      .shape = is_head ? scene->actual->shape : scene->values[node->outputs[target]].shape,
      .node = ob_bound_as_node(node, &bound, arena),
      .inputs = OB_NEW(arena, ob_operand, bound.operand_count + 2),
  };
  if (error) site.node.kind = "";
  ob_error_destroy(error);
  site.output = *site.stated;
  site.output.shape = site.shape;
  memcpy(site.inputs, bound.operands, bound.operand_count * sizeof *site.inputs);
  ob_site_simplify(&site);
  return site;
}

ob_site ob_lab_site(ob_lab *lab, const ob_scene *scene, size_t member, ob_arena *arena) {
  ob_site site = site_on(lab, scene, scene->values, member, arena);
  ob_site_settle(&site);
  return site;
}

static bool step(ob_lab *lab, size_t member, ob_choice choice, ob_random *jitter, ob_array *values,
                 ob_arena *arena) {
  ob_error *error =
      ob_machine_step(lab->machine, lab->faulty->graph, (size_t)lab->faulty->unit.nodes[member],
                      choice, jitter, values, arena);
  bool is_done = !error;
  ob_error_destroy(error);
  return is_done;
}

static bool apply_guess(const ob_guess *guess, ob_site *site) {
  site->guess = guess;
  if (guess && guess->format) site->tolerance = (ob_tolerance){guess->format, guess->format};
  if (guess && !guess->edit(site, guess)) return false;
  ob_site_settle(site);
  return true;
}

static bool run_suspect(ob_supposal *supposal, ob_choice choice, ob_array *values) {
  ob_lab *lab = supposal->lab;
  ob_site site = site_on(lab, supposal->scene, values, supposal->member, &supposal->arena);
  if (!apply_guess(supposal->guess, &site)) return false;
  size_t count = ob_shape_count(&site.shape);
  ob_interval *intervals = ob_site_forecast(&site, choice, NULL, count, site.arena, &lab->work);
  if (!intervals) return false;
  ob_array array = ob_array_create(site.arena, site.stated->dtype, &site.shape);
  bool is_integer = ob_site_is_integer(&site);
  for (size_t i = 0; i < count; i++) {
    double value = intervals[i].centre, reach = intervals[i].radius - (is_integer ? 0.5 : 0);
    if (supposal->jitter && isfinite(reach) && reach > 0) {
      double moved = value + reach * (2 * ob_random_unit(supposal->jitter) - 1);
      if (is_integer || moved * value > 0) value = moved;
    }
    ob_array_set_real(&array, i, value);
  }
  values[node_of(lab, supposal->member)->outputs[site.target]] = array;
  return true;
}

bool ob_supposal_run(ob_supposal *supposal) {
  ob_lab *lab = supposal->lab;
  ob_scene *scene = supposal->scene;
  const ob_guess *guess = supposal->guess;
  ob_choice choice = supposal->choice;
  bool is_usual = !choice.rule && !choice.profile && !supposal->jitter;
  if (!choice.profile && !supposal->jitter) choice.profile = lab->faulty->profile;
  const ob_float_format *format = guess && guess->format ? guess->format : lab->format;
  ob_machine_set_jitter(lab->machine, format, supposal->lean);

  size_t head = head_of(lab);
  ob_array *values =
      ob_arena_copy(&supposal->arena, scene->values, lab->graph->tensor_count * sizeof *values);
  for (size_t member = is_usual ? supposal->member : 0; member < head; member++) {
    if (guess && member == supposal->member) {
      if (!run_suspect(supposal, choice, values)) return false;
    } else if (!lab->decoders[lab->faulty->unit.nodes[member]]) {
      ob_site site = site_on(lab, scene, values, member, &supposal->arena);
      lab->work += ob_site_cost(&site) / 2;
      if (!step(lab, member, choice, supposal->jitter, values, &supposal->arena)) return false;
    }
  }
  ob_site *site = &supposal->head;
  *site = site_on(lab, scene, values, head, &supposal->arena);
  site->jitter = supposal->jitter;
  site->tolerance = (ob_tolerance){format, format};
  if (is_usual && supposal->member == head && format == lab->format) {
    site->memo = scene->memo;
    site->memo_arena = &lab->arena;
  }
  return apply_guess(supposal->member == head ? guess : NULL, site);
}

ob_interval *ob_lab_predict(ob_lab *lab, ob_scene *scene, size_t member, const ob_guess *guess,
                            const size_t *spots, size_t count, ob_arena *arena) {
  ob_supposal supposal = {lab, scene, member, guess};
  ob_interval *intervals =
      ob_supposal_run(&supposal)
          ? ob_site_forecast(&supposal.head, (ob_choice){0}, spots, count, arena, &lab->work)
          : NULL;
  ob_arena_clear(&supposal.arena);
  return intervals;
}

void ob_supposal_widen(const ob_supposal *like, ob_interval *intervals) {
  size_t count = like->scene->count;
  ob_arena scratch = {0};
  double *deviations = OB_NEW(&scratch, double, count), squares = 0;
  for (unsigned run = 0; run < SPREAD_RUNS; run++) {
    ob_supposal moved = {like->lab,
                         like->scene,
                         like->member,
                         like->guess,
                         .jitter = &(ob_random){run},
                         .lean = run == 0   ? 1
                                 : run == 1 ? -1
                                            : 0};
    const ob_interval *results = ob_supposal_run(&moved)
                                     ? ob_site_forecast(&moved.head, (ob_choice){0}, NULL, count,
                                                        &moved.arena, &like->lab->work)
                                     : NULL;
    for (size_t i = 0; results && i < count; i++) {
      double deviation = fabs(results[i].centre - intervals[i].centre);
      if (isfinite(deviation) && deviation > deviations[i]) deviations[i] = deviation;
    }
    ob_arena_clear(&moved.arena);
  }
  for (size_t i = 0; i < count; i++) squares += deviations[i] * deviations[i];
  double typical = sqrt(squares / (double)count);
  for (size_t i = 0; i < count; i++)
    intervals[i].radius += SPREAD_MARGIN * fmax(deviations[i], typical);
  ob_arena_clear(&scratch);
}

static size_t count_wrong(ob_supposal *plain, const ob_rule *rule) {
  const ob_scene *scene = plain->scene;
  ob_arena scratch = {0};
  const ob_interval *intervals = ob_site_forecast(&plain->head, (ob_choice){rule}, NULL,
                                                  scene->count, &scratch, &plain->lab->work);
  size_t wrong = intervals ? 0 : scene->count;
  for (size_t i = 0; intervals && i < scene->count; i++)
    wrong += ob_interval_error(intervals[i], scene->actual, i) > intervals[i].radius;
  ob_arena_clear(&scratch);
  return wrong;
}

// Inputs that are quantised on the fly, say, put even sound elements past the definition's bound.
// The rule is the one that explains far more of them than the others, or else the profile's.
static const ob_rule *find_float_rule(ob_supposal *plain) {
  size_t fewest = count_wrong(plain, &ob_rule_definition) * 3 / 4;
  const ob_offer *offers = NULL;
  size_t count = ob_site_offers(&plain->head, &offers);
  const ob_rule *best = NULL;
  for (size_t i = 0; i < count; i++) {
    size_t wrong = count_wrong(plain, offers[i].rule);
    if (wrong == 0 || wrong >= fewest) continue;
    best = offers[i].rule;
    fewest = wrong * 3 / 4;
  }
  if (best || !count) return best;
  best = ob_call_choose(plain->head.call, (ob_choice){NULL, plain->lab->faulty->profile});
  return best->cause == OB_REDUCED_PRECISION ? best : NULL;
}

ob_scene *ob_lab_scene(ob_lab *lab, const ob_exhibit *exhibit) {
  size_t head = head_of(lab);
  ob_scene *scene = OB_NEW(&lab->arena, ob_scene, 1);
  scene->values =
      ob_arena_copy(&lab->arena, exhibit->values, lab->graph->tensor_count * sizeof(ob_array));
  int32_t output = node_of(lab, head)->outputs[lab->target];
  scene->actual = &exhibit->actual[output];
  scene->count = scene->actual->data ? ob_array_count(scene->actual) : 0;
  if (!scene->count || scene->actual->dtype != lab->graph->tensors[output].dtype) return scene;
  ob_choice choice = {NULL, lab->faulty->profile};
  for (size_t member = 0; member < head; member++)
    if (!step(lab, member, choice, NULL, scene->values, &lab->arena)) return scene;

  double work = lab->work; // what every hypothesis needs is not rationed
  ob_supposal plain = {lab, scene, head};
  bool has_run = ob_supposal_run(&plain);
  if (has_run && exhibit == lab->faulty->exhibits && !ob_site_is_integer(&plain.head))
    plain.head.usual.rule = lab->float_rule = find_float_rule(&plain);
  if (has_run)
    scene->correct =
        ob_site_forecast(&plain.head, (ob_choice){0}, NULL, scene->count, &lab->arena, &lab->work);
  if (scene->correct && !lab->is_local) ob_supposal_widen(&plain, scene->correct);
  if (scene->correct)
    scene->repeats = ob_levels_add(&lab->levels, scene->correct, scene->actual, &lab->arena);
  ob_arena_clear(&plain.arena);
  lab->work = work;
  return scene;
}

bool ob_scene_is_like(const ob_scene *scene, const ob_array *other) {
  if (!scene->correct || !other->data || !ob_shape_equal(&other->shape, &scene->actual->shape))
    return false;
  for (size_t i = 0; i < scene->count; i++) {
    ob_interval own = {ob_array_real(scene->actual, i), 2 * scene->correct[i].radius};
    if (!(ob_interval_error(own, other, i) <= own.radius)) return false;
  }
  return true;
}

// The shortest format that the backend's values show it to compute in.
static const ob_float_format *shown_format(const ob_array *expected, const ob_array *actual) {
  const ob_float_format *shortest = NULL;
  for (size_t i = 0; i < ob_precision_count; i++) {
    const ob_float_format *format = ob_precisions[i].arithmetic;
    if (format && (!shortest || format->digits < shortest->digits) &&
        ob_precision_is_shown(&ob_precisions[i], NULL, expected, actual))
      shortest = format;
  }
  return shortest;
}

bool ob_lab_open(ob_lab *lab, const ob_case *faulty) {
  *lab = (ob_lab){faulty, &faulty->model->graphs[faulty->graph],
                  .machine = ob_machine_create(faulty->model, NULL)};
  lab->decoders = ob_weight_decoders(lab->graph, &lab->arena);
  const ob_node *head = node_of(lab, head_of(lab));
  ob_array *actual = OB_NEW(&lab->arena, ob_array, head->output_count);
  for (size_t i = 0; i < head->output_count; i++)
    if (head->outputs[i] != OB_ABSENT) actual[i] = faulty->exhibits[0].actual[head->outputs[i]];
  ob_trial trial = {lab->machine, faulty->graph, &faulty->unit, faulty->exhibits[0].values,
                    faulty->declared};
  ob_error *error = ob_trial_begin(&trial);
  bool is_open = !error && head->output_count;
  if (is_open) {
    trial.actual = actual;
    ob_outcome outcome = ob_trial_definition(&trial);
    lab->target = outcome.worst_output;
    lab->is_local = trial.is_local;
    lab->rule_count = trial.rule_count;
    memcpy(lab->rules, trial.rules, sizeof lab->rules);
    is_open = !outcome.match.wrong_shape && actual[lab->target].data;
  }
  ob_error_destroy(error);
  ob_trial_end(&trial);
  if (!is_open) return false;
  // The result is wrong, so how much of it is right says nothing of its format.
  const ob_array nothing = {.shape = {1, {0}}};
  lab->format = faulty->declared ? faulty->declared : shown_format(&nothing, &actual[lab->target]);
  return true;
}

void ob_lab_close(ob_lab *lab) {
  ob_machine_destroy(lab->machine);
  ob_arena_clear(&lab->arena);
}
