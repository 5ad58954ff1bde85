#include "analysis/unseen_input.h"

#include <math.h>

#include "analysis/judge.h"
#include "data/align/pairs.h"

enum {
  MOST_READERS = 4,
  MOST_OPS = 8,
  SPOTS = 1024,
  ROUNDS = 8,
  UNKNOWNS = 2 * OB_MAX_PREPARED_CHANNELS
};

// As in pairs.h. Quantised weights and a clipped input leave a sound layer this far off.
static const double NEAR = 0.1, FAR = 0.3;

typedef struct ob_probe {
  const ob_comparison *comparison;
  ob_machine *machine;
  int32_t tensor;
  ob_array given, *values; // the latter per tensor
  const ob_unit *units[MOST_READERS];
  size_t count;
} ob_probe;

// Some values of each reader's result, beside the dump's.
typedef struct ob_outlook {
  double expected[MOST_READERS][SPOTS], found[MOST_READERS][SPOTS];
  ob_pairs pairs[MOST_READERS];
  double misfit, unlikeness; // of the worst reader
} ob_outlook;

static bool reads(const ob_graph *graph, const ob_unit *unit, int32_t tensor) {
  for (size_t member = 0; member < unit->node_count; member++) {
    const ob_node *node = &graph->nodes[unit->nodes[member]];
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] == tensor) return true;
  }
  return false;
}

static bool pair_up(const ob_probe *probe, const ob_unit *unit, ob_array *values, ob_arena *arena,
                    ob_pairs *pairs) {
  const ob_comparison *comparison = probe->comparison;
  for (size_t member = 0; member < unit->node_count; member++) {
    ob_error *error =
        ob_machine_step(probe->machine, comparison->graph_index, (size_t)unit->nodes[member],
                        (ob_choice){0}, NULL, values, arena);
    bool has_failed = error != NULL;
    ob_error_destroy(error);
    if (has_failed) return false;
  }
  int32_t result = comparison->graph->nodes[ob_unit_head(unit)].outputs[0];
  if (result == OB_ABSENT || !probe->values[result].data ||
      comparison->graph->tensors[result].quant.count)
    return false;
  size_t count = ob_array_count(&values[result]);
  if (count != ob_array_count(&probe->values[result])) return false;
  for (pairs->count = 0; pairs->count < count && pairs->count < SPOTS; pairs->count++) {
    size_t index = (size_t)(pairs->count * UINT64_C(2654435761) % count);
    pairs->expected[pairs->count] = ob_array_real(&values[result], index);
    pairs->found[pairs->count] = ob_array_real(&probe->values[result], index);
    if (!isfinite(pairs->expected[pairs->count] + pairs->found[pairs->count])) return false;
  }
  return pairs->count >= SPOTS / 16;
}

static void look(const ob_probe *probe, const ob_preparation *how, ob_outlook *seen) {
  ob_arena arena = {0};
  ob_array *values =
      ob_arena_copy(&arena, probe->values, probe->comparison->graph->tensor_count * sizeof *values);
  values[probe->tensor] = ob_preparation_apply(how, &probe->given, &arena);
  seen->misfit = seen->unlikeness = 0;
  for (size_t r = 0; r < probe->count; r++) {
    ob_pairs *pairs = &seen->pairs[r];
    *pairs = (ob_pairs){seen->found[r], seen->expected[r]};
    bool is_paired = pair_up(probe, probe->units[r], values, &arena, pairs);
    seen->misfit = fmax(seen->misfit, is_paired ? ob_pairs_misfit(pairs, 1, 0) : INFINITY);
    seen->unlikeness = fmax(seen->unlikeness, is_paired ? ob_pairs_unlikeness(pairs) : 1);
  }
  ob_arena_clear(&arena);
}

static double *unknown_of(ob_preparation *how, size_t index) {
  return index % 2 ? &how->offsets[index / 2] : &how->gains[index / 2];
}

// Solves the normal equations in place, by elimination; the last column is the right side.
static void solve(double rows[UNKNOWNS][UNKNOWNS + 1], size_t count) {
  for (size_t pivot = 0; pivot < count; pivot++)
    for (size_t row = 0; row < count; row++) {
      double factor =
          row == pivot || rows[pivot][pivot] == 0 ? 0 : rows[row][pivot] / rows[pivot][pivot];
      for (size_t column = 0; column <= count; column++)
        rows[row][column] -= factor * rows[pivot][column];
    }
}

// One step of Gauss and Newton's method. `seen` has room for one outlook more than the unknowns.
static void improve_gains(const ob_probe *probe, ob_preparation *how, ob_outlook *seen) {
  size_t count = 2 * how->gain_count;
  double moves[UNKNOWNS], rows[UNKNOWNS][UNKNOWNS + 1] = {0};
  for (size_t k = 0; k < count; k++) {
    ob_preparation moved = *how;
    moves[k] = 0.01 * fmax(fabs(*unknown_of(how, k)), fabs(how->gains[k / 2]));
    *unknown_of(&moved, k) += moves[k];
    look(probe, &moved, &seen[k + 1]);
    if (isinf(seen[k + 1].misfit)) return;
  }
  for (size_t r = 0; r < probe->count; r++)
    for (size_t i = 0; i < seen->pairs[r].count; i++) {
      double slopes[UNKNOWNS + 1];
      for (size_t k = 0; k < count; k++)
        slopes[k] = seen[k + 1].expected[r][i] - seen->expected[r][i];
      slopes[count] = seen->found[r][i] - seen->expected[r][i];
      for (size_t row = 0; row < count; row++)
        for (size_t column = 0; column <= count; column++)
          rows[row][column] += slopes[row] * slopes[column];
    }
  solve(rows, count);
  for (size_t k = 0; k < count; k++)
    if (rows[k][k] > 0) *unknown_of(how, k) += moves[k] * rows[k][count] / rows[k][k];
}

static void fit_gains(const ob_probe *probe, size_t channels, ob_preparation *how,
                      ob_outlook *seen) {
  for (size_t c = 0; c < channels; c++) {
    how->gains[c] = how->gain_count ? how->gains[0] : 1;
    how->offsets[c] = how->offsets[0];
  }
  how->gain_count = channels;
  look(probe, how, seen);
  double before = INFINITY;
  for (int round = 0; round < ROUNDS && isfinite(seen->misfit) &&
                      (seen->misfit > FAR || seen->misfit < 0.9 * before);
       round++) {
    before = seen->misfit;
    improve_gains(probe, how, seen);
    look(probe, how, seen);
  }
}

static bool explain(const ob_probe *probe, ob_preparation *how, ob_outlook *seen) {
  *how = (ob_preparation){0};
  look(probe, how, seen);
  if (!isfinite(seen->misfit) || seen->misfit < NEAR) return false;
  double before = seen->misfit, least = seen->unlikeness;
  for (unsigned index = 1; index < OB_PREPARED_GEOMETRIES; index++) {
    ob_preparation tried = {0};
    if (!ob_preparation_set_geometry(&probe->given, index, &tried)) continue;
    look(probe, &tried, seen);
    if (seen->unlikeness < 0.9 * least) *how = tried, least = seen->unlikeness;
  }
  look(probe, how, seen);
  size_t channels = ob_preparation_channels(&probe->given);
  // Gains are fitted only while they are needed, and must then do much better.
  for (size_t count = 1; count <= OB_MAX_PREPARED_CHANNELS && seen->misfit > NEAR / 4;
       count = count < channels ? channels : SIZE_MAX) {
    ob_preparation tried = *how;
    double without = seen->misfit;
    fit_gains(probe, count, &tried, seen);
    if (seen->misfit < without / 2 || (without > FAR && seen->misfit < without))
      *how = tried;
    else
      look(probe, how, seen);
  }
  // Means and scales of pictures differ little by channel. A channel that is lost is an op's doing.
  for (size_t c = 0; c < how->gain_count; c++)
    if (!(how->gains[c] > how->gains[0] / 2 && how->gains[c] < how->gains[0] * 2)) return false;
  return seen->misfit < fmin(NEAR, before / 4);
}

static ob_error *read_sample(ob_comparison *comparison, const ob_side *side, ob_arena *arena,
                             ob_probe *probe) {
  const ob_graph *graph = comparison->graph;
  ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count);
  OB_TRY(ob_samples_read(comparison->samples, 0, arena, inputs));
  probe->values = ob_machine_values(probe->machine, comparison->graph_index, arena);
  for (size_t i = 0; i < graph->input_count; i++) probe->values[graph->inputs[i]] = inputs[i];
  probe->given = probe->values[probe->tensor];
  return ob_dump_read(side->dump, 0, arena, probe->values);
}

ob_error *ob_unseen_input_find(ob_comparison *comparison, const ob_side *side, size_t input,
                               ob_preparation *out_how, size_t *out_readers) {
  const ob_graph *graph = comparison->graph;
  ob_probe probe = {comparison, .tensor = graph->inputs[input]};
  *out_readers = 0;
  if (!side->judge || graph->tensors[probe.tensor].dtype != OB_FLOAT32) return NULL;
  for (size_t i = 0; i < side->judge->ledger_count; i++) {
    const ob_ledger *ledger = &side->judge->ledgers[i];
    if (!reads(graph, &ledger->unit, probe.tensor)) continue;
    if (!ledger->suspect_samples || probe.count == MOST_READERS ||
        ledger->unit.node_count > MOST_OPS)
      return NULL;
    probe.units[probe.count++] = &ledger->unit;
  }
  if (!probe.count) return NULL;
  ob_arena arena = {0};
  probe.machine = ob_machine_create(comparison->model, NULL);
  ob_error *error = read_sample(comparison, side, &arena, &probe);
  if (!error && explain(&probe, out_how, OB_NEW(&arena, ob_outlook, UNKNOWNS + 1)))
    *out_readers = probe.count;
  ob_machine_destroy(probe.machine);
  ob_arena_clear(&arena);
  return error;
}

void ob_unseen_input_excuse(const ob_comparison *comparison, const ob_side *side, size_t input) {
  for (size_t i = 0; i < side->judge->ledger_count; i++) {
    ob_ledger *ledger = &side->judge->ledgers[i];
    if (!reads(comparison->graph, &ledger->unit, comparison->graph->inputs[input])) continue;
    ledger->faulty_samples = ledger->suspect_samples = 0;
    ledger->unchecked_samples = ledger->samples;
    ledger->unchecked_reason = "the dump was made from another input, and does not hold it";
    ob_exhibits_clear(&ledger->exhibits);
  }
}
