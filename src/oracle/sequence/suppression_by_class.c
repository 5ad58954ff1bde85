// Non-maximum suppression in each class of each batch entry. A pick is a row of entry, class, box.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/sequence/contest.h"

enum { BOXES, SCORES, LIMIT, MAX_OVERLAP, MIN_SCORE };
enum { PICK_SIZE = 3 };

typedef struct contests {
  size_t count, classes, boxes_each;
  const ob_box *boxes;
  const double *scores;
  ob_contest rules;
} contests;

static double scalar_or(const ob_call *call, size_t input, double fallback) {
  const ob_operand *operand = ob_call_optional(call, input);
  return operand && ob_array_count(&operand->array) ? ob_call_reals(call, operand)[0] : fallback;
}

static ob_box box_from(const double *c, bool is_centred) {
  if (!is_centred)
    return (ob_box){{fmin(c[0], c[2]), fmin(c[1], c[3]), fmax(c[0], c[2]), fmax(c[1], c[3])}};
  return (ob_box){{c[0] - c[2] / 2, c[1] - c[3] / 2, c[0] + c[2] / 2, c[1] + c[3] / 2},
                  OB_CONTEST_ROUNDOFF * fmax(fabs(c[0]) + fabs(c[2]), fabs(c[1]) + fabs(c[3]))};
}

static ob_error *decode(const ob_call *call, contests *all) {
  const ob_shape *boxes = &call->inputs[BOXES].array.shape;
  const ob_shape *scores = &call->inputs[SCORES].array.shape;
  OB_REQUIRE(scores->rank == 3 &&
                 ob_shape_equal(boxes, &(ob_shape){3, {scores->dims[0], scores->dims[2], 4}}),
             "it needs BxNx4 boxes and BxCxN scores");
  for (size_t i = 0; i < call->input_count; i++)
    OB_REQUIRE(!ob_call_optional(call, i) || ob_dtype_is_numeric(call->inputs[i].array.dtype),
               "input %zu is not numeric", i);
  OB_REQUIRE(call->outputs[0].tensor->dtype == OB_INT64, "its output is not int64");
  size_t each = (size_t)scores->dims[2], box_count = ob_shape_span(boxes, 0, 2);
  const double *corners = ob_call_reals(call, &call->inputs[BOXES]);
  ob_box *decoded = OB_NEW(call->arena, ob_box, box_count);
  bool is_centred = ob_node_integer(call->node, "center_point_box", 0) != 0;
  for (size_t i = 0; i < box_count; i++) decoded[i] = box_from(&corners[4 * i], is_centred);
  *all =
      (contests){box_count ? ob_shape_span(scores, 0, 2) : 0,
                 (size_t)scores->dims[1],
                 each,
                 decoded,
                 ob_call_reals(call, &call->inputs[SCORES]),
                 {.candidates = OB_NEW(call->arena, ob_candidate, box_count ? each : 0),
                  .min_score = scalar_or(call, MIN_SCORE, -INFINITY),
                  .max_overlap = scalar_or(call, MAX_OVERLAP, 0),
                  .group_limit = (size_t)fmin(fmax(scalar_or(call, LIMIT, 0), 0), (double)each)}};
  return NULL;
}

static ob_contest open_contest(const contests *all, size_t index) {
  ob_contest contest = all->rules;
  contest.boxes = &all->boxes[index / all->classes * all->boxes_each];
  for (size_t box = 0; contest.group_limit && box < all->boxes_each; box++) {
    double score = all->scores[index * all->boxes_each + box];
    ob_contest_enter(&contest, box, 0, score, 0);
    // The specification keeps a score that equals the threshold, and its own reference drops it.
    if (score == contest.min_score && isfinite(score)) {
      ob_candidate *last = &contest.candidates[contest.count - 1];
      last->is_out = last->may_be_out = true;
    }
  }
  return contest;
}

// Exporters often set no limit on the picks, so only the scores tell how much there is to do.
static ob_error *count_picks(const contests *all, size_t *out_most) {
  double terms = 0;
  for (size_t index = 0; index < all->count; index++) {
    ob_contest contest = open_contest(all, index);
    terms += ob_contest_terms(&contest, contest.group_limit);
    *out_most += ob_contest_most_picks(&contest, contest.group_limit);
  }
  return ob_limit_work(terms);
}

static ob_error *compute_class_suppression(ob_call *call) {
  contests *all = call->memo = OB_NEW(call->arena, contests, 1);
  OB_TRY(decode(call, all));
  size_t most = 0, filled = 0;
  OB_TRY(count_picks(all, &most));
  int64_t *picks = OB_NEW(call->arena, int64_t, most * PICK_SIZE);
  for (size_t index = 0; index < all->count; index++) {
    ob_contest contest = open_contest(all, index);
    size_t made = 0;
    for (ob_candidate *winner; (winner = ob_contest_leader(&contest));) {
      picks[filled++] = (int64_t)(index / all->classes);
      picks[filled++] = (int64_t)(index % all->classes);
      picks[filled++] = (int64_t)winner->box;
      ob_contest_pick(&contest, winner, ++made);
    }
  }
  OB_TRY(ob_result_exact(call, 0, &(ob_shape){2, {(int64_t)(filled / PICK_SIZE), PICK_SIZE}}));
  for (size_t i = 0; i < filled; i++) ob_array_set_integer(&call->outputs[0].array, i, picks[i]);
  return NULL;
}

static bool class_suppression_accepts(const ob_call *call, const ob_array *actual) {
  const contests *all = call->memo;
  if (actual->dtype != OB_INT64 || actual->shape.rank != 2 || actual->shape.dims[1] != PICK_SIZE)
    return false;
  const int64_t *pick = actual->data, *end = pick + ob_array_count(actual);
  for (size_t index = 0; index < all->count; index++) {
    ob_contest contest = open_contest(all, index);
    for (size_t made = 1; pick < end && pick[0] == (int64_t)(index / all->classes) &&
                          pick[1] == (int64_t)(index % all->classes);
         pick += PICK_SIZE, made++) {
      ob_candidate *winner = ob_contest_find(&contest, pick[2]);
      if (!winner || !ob_candidate_may_win(winner, ob_contest_bar(&contest))) return false;
      ob_contest_pick(&contest, winner, made);
    }
    if (ob_contest_bar(&contest) != -INFINITY) return false;
  }
  return pick == end;
}

const ob_op ob_suppression_by_class_ops[] = {
    {"non_max_suppression", compute_class_suppression, 2, 1, OB_SELECTION_TIE, OB_OP_DATA_SHAPED,
     .accepts = class_suppression_accepts},
    {0},
};
