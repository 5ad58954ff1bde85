// Non-maximum suppression of given boxes. Outputs: indices, their scores if soft, and a count.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/sequence/contest.h"

enum { BOXES, SCORES, LIMIT, MAX_OVERLAP, MIN_SCORE, SIGMA };

typedef struct suppression {
  bool is_soft;
  size_t limit;
  size_t count_output;
} suppression;

static double scalar(const ob_call *call, size_t input) {
  return ob_call_reals(call, &call->inputs[input])[0];
}

static ob_contest open_contest(const ob_call *call, const suppression *op) {
  size_t count = ob_array_count(&call->inputs[SCORES].array);
  const double *corners = ob_call_reals(call, &call->inputs[BOXES]);
  const double *scores = ob_call_reals(call, &call->inputs[SCORES]);
  ob_box *boxes = OB_NEW(call->arena, ob_box, count);
  ob_contest contest = {
      .boxes = boxes,
      .candidates = OB_NEW(call->arena, ob_candidate, count),
      .min_score = scalar(call, MIN_SCORE),
      .max_overlap = scalar(call, MAX_OVERLAP),
      .is_strict = true,
      .sigma = op->is_soft ? scalar(call, SIGMA) : 0,
      .group_limit = op->limit,
  };
  for (size_t i = 0; i < count; i++) {
    const double *c = &corners[4 * i]; // any two opposite corners
    boxes[i] = (ob_box){{fmin(c[0], c[2]), fmin(c[1], c[3]), fmax(c[0], c[2]), fmax(c[1], c[3])}};
    ob_contest_enter(&contest, i, 0, scores[i], 0);
  }
  return contest;
}

static ob_error *decode(const ob_call *call, bool is_soft, suppression *out_op) {
  const ob_shape *boxes = &call->inputs[BOXES].array.shape;
  const ob_shape *scores = &call->inputs[SCORES].array.shape;
  OB_REQUIRE(boxes->rank == 2 && boxes->dims[1] == 4 && scores->rank == 1 &&
                 scores->dims[0] == boxes->dims[0],
             "it needs Nx4 boxes and N scores");
  for (size_t i = 0; i < call->op->min_inputs; i++) {
    const ob_array *input = &call->inputs[i].array;
    OB_REQUIRE(ob_dtype_is_numeric(input->dtype), "input %zu is not numeric", i);
    OB_REQUIRE(i < LIMIT || ob_array_count(input) == 1, "input %zu is not a single number", i);
  }
  int64_t limit = ob_array_integer(&call->inputs[LIMIT].array, 0);
  OB_REQUIRE(limit >= 0 && limit <= OB_MAX_PICKS, "its output size is outside 0 to %d",
             OB_MAX_PICKS);
  *out_op = (suppression){is_soft, (size_t)limit, is_soft ? 2 : 1};
  OB_REQUIRE(call->output_count == out_op->count_output + 1 &&
                 call->outputs[0].tensor->dtype == OB_INT32 &&
                 call->outputs[out_op->count_output].tensor->dtype == OB_INT32 &&
                 (!is_soft || ob_dtype_is_float(call->outputs[1].tensor->dtype)),
             "its outputs are not int32 indices%s and an int32 count", is_soft ? ", scores" : "");
  return NULL;
}

static ob_error *suppress(ob_call *call, bool is_soft) {
  suppression *op = call->memo = OB_NEW(call->arena, suppression, 1);
  OB_TRY(decode(call, is_soft, op));
  ob_shape slots = {1, {(int64_t)op->limit}};
  OB_TRY(ob_result_exact(call, 0, &slots));
  if (is_soft) OB_TRY(ob_result_real(call, 1, &slots));
  OB_TRY(ob_result_exact(call, op->count_output, &(ob_shape){0}));

  ob_contest contest = open_contest(call, op);
  OB_TRY(ob_limit_work(ob_contest_terms(&contest, op->limit)));
  size_t picks = 0;
  for (ob_candidate *winner; picks < op->limit && (winner = ob_contest_leader(&contest));) {
    // Decay raises such a score, so kernels that put it off pick in another order.
    if (contest.sigma > 0 && winner->score < 0)
      return ob_fail(OB_ERROR_UNSUPPORTED, "soft suppression of negative scores");
    ob_array_set_integer(&call->outputs[0].array, picks, (int64_t)winner->box);
    if (is_soft) {
      call->outputs[1].reals[picks] = winner->score;
      call->outputs[1].error_scale[picks] = winner->error / OB_CONTEST_ROUNDOFF;
    }
    ob_contest_pick(&contest, winner, ++picks);
  }
  ob_array_set_integer(&call->outputs[op->count_output].array, 0, (int64_t)picks);
  return NULL;
}

static ob_error *compute_hard_suppression(ob_call *call) {
  return suppress(call, false);
}

static ob_error *compute_soft_suppression(ob_call *call) {
  return suppress(call, true);
}

static bool suppression_accepts(const ob_call *call, const ob_array *actual) {
  const suppression *op = call->memo;
  for (size_t i = 0; i < call->output_count; i++)
    if (!actual[i].data || ob_array_count(&actual[i]) != (i == op->count_output ? 1 : op->limit))
      return false;
  int64_t picks = ob_array_integer(&actual[op->count_output], 0);
  if (picks < 0 || picks > (int64_t)op->limit) return false;

  ob_contest contest = open_contest(call, op);
  for (size_t slot = 0; slot < op->limit; slot++) {
    int64_t box = ob_array_integer(&actual[0], slot);
    double score = op->is_soft ? ob_array_real(&actual[1], slot) : 0;
    if (slot >= (size_t)picks) {
      if (box != 0 || score != 0) return false;
      continue;
    }
    ob_candidate *winner = ob_contest_find(&contest, box);
    if (!winner || !ob_candidate_may_win(winner, ob_contest_bar(&contest))) return false;
    if (op->is_soft && !(fabs(score - winner->score) <= winner->error)) return false;
    ob_contest_pick(&contest, winner, slot + 1);
  }
  return ob_contest_bar(&contest) == -INFINITY || picks == (int64_t)op->limit;
}

const ob_op ob_suppression_ops[] = {
    {"non_max_suppression_v4", compute_hard_suppression, 5, 2, OB_SELECTION_TIE,
     .shape_inputs = 1 << 2, .accepts = suppression_accepts},
    {"non_max_suppression_v5", compute_soft_suppression, 6, 3, OB_ACCUMULATION_ORDER,
     .shape_inputs = 1 << 2, .accepts = suppression_accepts},
    {0},
};
