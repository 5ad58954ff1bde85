// SSD post-processing: decodes boxes against anchors, then suppresses overlapping ones.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/sequence/contest.h"

enum { ENCODINGS, PREDICTIONS, ANCHORS };
enum { OUT_BOXES, OUT_CLASSES, OUT_SCORES, OUT_COUNT, OUTPUTS };
enum { DECODING_ROUNDINGS = 8 };

typedef struct detector {
  size_t box_count, class_count;
  size_t background; // columns before the first class: 0 or 1
  size_t max_detections, per_class;
  bool is_regular; // each class is suppressed alone; otherwise a box runs with its best score
  size_t stride;   // output slots per detection
  size_t listed;   // classes listed per detection
  size_t slots;
  double divisors[4];
  double min_score, max_overlap;
  const double *scores;
  const ob_quant *score_quant;
} detector;

static ob_error *decode_options(const ob_node *node, int64_t columns, detector *op) {
  int64_t classes = ob_node_integer(node, "num_classes", 0);
  int64_t detections = ob_node_integer(node, "max_detections", 0);
  int64_t per_box = ob_node_integer(node, "max_classes_per_detection", 0);
  int64_t per_class = ob_node_integer(node, "detections_per_class", 100);
  op->is_regular = ob_node_integer(node, "use_regular_nms", 0) != 0;
  OB_REQUIRE(classes > 0 && (classes == columns || classes == columns - 1),
             "num_classes does not fit %lld scores a box", (long long)columns);
  OB_REQUIRE(per_box > 0 && detections >= 0 && detections <= OB_MAX_PICKS / per_box,
             "its number of detections is outside 0 to %d", OB_MAX_PICKS);
  OB_REQUIRE(per_class > 0 || !op->is_regular, "detections_per_class is not positive");
  op->class_count = (size_t)classes;
  op->background = (size_t)(columns - classes);
  op->max_detections = (size_t)detections;
  op->per_class = (size_t)(op->is_regular ? per_class : detections);
  op->stride = op->is_regular ? 1 : (size_t)per_box;
  op->listed = op->stride < op->class_count ? op->stride : op->class_count;
  op->slots = (size_t)(detections * per_box);
  static const char *const divisors[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
  for (size_t i = 0; i < 4; i++)
    op->divisors[i] = ob_float_round(&ob_fp32, ob_node_real(node, divisors[i], 0));
  op->min_score = ob_float_round(&ob_fp32, ob_node_real(node, "nms_score_threshold", 0));
  op->max_overlap = ob_float_round(&ob_fp32, ob_node_real(node, "nms_iou_threshold", 0));
  return NULL;
}

static ob_error *decode(const ob_call *call, detector *op) {
  const ob_shape *encodings = &call->inputs[ENCODINGS].array.shape;
  const ob_shape *predictions = &call->inputs[PREDICTIONS].array.shape;
  const ob_shape *anchors = &call->inputs[ANCHORS].array.shape;
  OB_REQUIRE(encodings->rank == 3 && encodings->dims[0] == 1 && encodings->dims[2] >= 4 &&
                 predictions->rank == 3 && predictions->dims[0] == 1 &&
                 predictions->dims[1] == encodings->dims[1] &&
                 ob_shape_equal(anchors, &(ob_shape){2, {encodings->dims[1], 4}}),
             "it needs 1xNx4 boxes, 1xNxC scores and Nx4 anchors");
  for (size_t i = 0; i <= ANCHORS; i++)
    OB_REQUIRE(ob_dtype_is_numeric(call->inputs[i].array.dtype), "input %zu is not numeric", i);
  OB_REQUIRE(call->output_count == OUTPUTS, "it does not have four outputs");
  for (size_t i = 0; i < OUTPUTS; i++)
    if (call->outputs[i].tensor->dtype != OB_FLOAT32)
      return ob_fail(OB_ERROR_UNSUPPORTED, "detections that are not declared float32");
  op->box_count = (size_t)encodings->dims[1];
  op->scores = ob_call_reals(call, &call->inputs[PREDICTIONS]);
  op->score_quant = &call->inputs[PREDICTIONS].quant;
  return decode_options(call->node, predictions->dims[2], op);
}

// centre = code / divisor * anchor size + anchor centre; size = exp(code / divisor) * anchor size.
// The operands, the centre and the half size are each rounded to `format`.
static ob_box *decode_boxes(const ob_call *call, const detector *op,
                            const ob_float_format *format) {
  const double *codes = ob_call_reals(call, &call->inputs[ENCODINGS]);
  const double *anchors = ob_call_reals(call, &call->inputs[ANCHORS]);
  size_t code_size = (size_t)call->inputs[ENCODINGS].array.shape.dims[2];
  ob_box *boxes = OB_NEW(call->arena, ob_box, op->box_count);
  for (size_t i = 0; i < op->box_count; i++) {
    for (size_t axis = 0; axis < 2; axis++) {
      const double *code = &codes[i * code_size + axis], *anchor = &anchors[i * 4 + axis];
      double origin = ob_float_round(format, anchor[0]), size = ob_float_round(format, anchor[2]);
      double shift = ob_float_round(format, code[0]) / op->divisors[axis] * size;
      double growth = ob_float_round(format, code[2]) / op->divisors[axis + 2];
      double centre = ob_float_round(format, shift + origin);
      double half = ob_float_round(format, 0.5 * exp(growth) * size);
      boxes[i].corners[axis] = ob_float_round(format, centre - half);
      boxes[i].corners[axis + 2] = ob_float_round(format, centre + half);
      double scale = fabs(shift) + fabs(origin) + fabs(half) * (1 + fabs(growth));
      boxes[i].error = fmax(boxes[i].error, DECODING_ROUNDINGS * OB_CONTEST_ROUNDOFF * scale);
    }
  }
  return boxes;
}

static const double *class_scores(const detector *op, size_t box) {
  return &op->scores[box * (op->background + op->class_count) + op->background];
}

// Dequantising as q * scale - zero * scale rounds three times.
static double score_error(const detector *op, double score) {
  if (op->score_quant->count == 0) return 0;
  double offset = (double)ob_zero_point(op->score_quant) * ob_scale(op->score_quant);
  return 2 * OB_CONTEST_ROUNDOFF * (fabs(score) + fabs(offset));
}

// The first of the best classes that are not yet `listed`, which may be NULL.
static size_t best_class(const detector *op, size_t box, const bool *listed) {
  const double *scores = class_scores(op, box);
  size_t best = SIZE_MAX;
  for (size_t i = 0; i < op->class_count; i++)
    if (!(listed && listed[i]) && (best == SIZE_MAX || scores[i] > scores[best])) best = i;
  return best;
}

static ob_contest open_contest(const ob_call *call, const detector *op,
                               const ob_float_format *format) {
  size_t groups = op->is_regular ? op->class_count : 1;
  ob_contest contest = {
      .boxes = decode_boxes(call, op, format),
      .candidates = OB_NEW(call->arena, ob_candidate, groups * op->box_count),
      .min_score = op->min_score,
      .max_overlap = op->max_overlap,
      .group_limit = op->per_class,
  };
  for (size_t group = 0; op->box_count && group < groups; group++) {
    for (size_t box = 0; box < op->box_count; box++) {
      double score = class_scores(op, box)[op->is_regular ? group : best_class(op, box, NULL)];
      ob_contest_enter(&contest, box, group, ob_float_round(format, score), score_error(op, score));
    }
  }
  return contest;
}

// Until a detection fills it, a slot is unspecified: runtimes leave old bytes there.
static ob_error *start_outputs(ob_call *call, const detector *op) {
  for (size_t i = 0; i < OUT_COUNT; i++) {
    ob_shape shape = {i == OUT_BOXES ? 3 : 2, {1, (int64_t)op->slots, i == OUT_BOXES ? 4 : 0}};
    OB_TRY(ob_result_real(call, i, &shape));
    double *slack = ob_result_slack(call, i);
    for (size_t j = 0, count = ob_shape_count(&shape); j < count; j++) slack[j] = INFINITY;
  }
  call->outputs[OUT_BOXES].terms = DECODING_ROUNDINGS;
  return ob_result_exact(call, OUT_COUNT, &(ob_shape){1, {1}});
}

static void put(ob_result *result, size_t index, double value, double error) {
  result->reals[index] = value;
  result->error_scale[index] = error / (result->terms * OB_CONTEST_ROUNDOFF);
  result->slack[index] = 0;
}

static ob_error *detect(ob_call *call, const ob_float_format *format) {
  const detector *op = call->memo;
  OB_TRY(start_outputs(call, op));
  ob_contest contest = open_contest(call, op, format);
  size_t classes = op->box_count ? op->class_count : 0, picks = 0;
  double listings = (double)(ob_contest_most_picks(&contest, op->max_detections) * op->listed);
  OB_TRY(ob_limit_work(ob_contest_terms(&contest, op->max_detections) +
                       (op->is_regular ? 0 : listings * (double)classes)));
  size_t *group_picks = OB_NEW(call->arena, size_t, classes);
  for (ob_candidate *winner; picks < op->max_detections && (winner = ob_contest_leader(&contest));
       picks++) {
    const ob_box *box = &contest.boxes[winner->box];
    bool *listed = op->is_regular ? NULL : OB_NEW(call->arena, bool, classes);
    for (size_t slot = picks * op->stride; slot < picks * op->stride + op->listed; slot++) {
      size_t label = listed ? best_class(op, winner->box, listed) : winner->group;
      if (listed) listed[label] = true;
      double score = class_scores(op, winner->box)[label];
      for (size_t i = 0; i < 4; i++)
        put(&call->outputs[OUT_BOXES], 4 * slot + i, box->corners[i],
            format == &ob_fp64 ? box->error : 0);
      put(&call->outputs[OUT_CLASSES], slot, (double)label, 0);
      put(&call->outputs[OUT_SCORES], slot, score, score_error(op, score));
    }
    ob_contest_pick(&contest, winner, ++group_picks[winner->group]);
  }
  ob_array_set_real(&call->outputs[OUT_COUNT].array, 0, (double)picks);
  return NULL;
}

static ob_error *detect_in_float32(ob_call *call, const ob_rule *rule) {
  (void)rule;
  return detect(call, &ob_fp32);
}

static const ob_rule float32_boxes = {
    "float32-boxes",
    "rounds each box's centre and half size to float32 before it forms the corners",
    OB_ACCUMULATION_ORDER, detect_in_float32};

static ob_error *compute_detection_postprocess(ob_call *call) {
  OB_TRY(decode(call, call->memo = OB_NEW(call->arena, detector, 1)));
  ob_call_offer(call, &float32_boxes, OB_REF | OB_CPU | OB_TFLM);
  return detect(call, &ob_fp64);
}

// Whether the slots from `first` on hold this candidate's box, and classes that it could list.
static bool shows(const ob_call *call, const ob_array *actual, size_t first, const ob_box *box,
                  const ob_candidate *candidate) {
  const detector *op = call->memo;
  for (size_t i = 0; i < 4 * op->listed; i++) {
    double corner = ob_array_real(&actual[OUT_BOXES], 4 * first + i);
    if (!(fabs(corner - box->corners[i % 4]) <= box->error)) return false;
  }
  const double *scores = class_scores(op, candidate->box);
  bool *listed = op->is_regular ? NULL : OB_NEW(call->arena, bool, op->class_count);
  for (size_t slot = first; slot < first + op->listed; slot++) {
    double stated = ob_array_real(&actual[OUT_CLASSES], slot);
    if (!(stated >= 0 && stated < (double)op->class_count && stated == floor(stated))) return false;
    size_t label = (size_t)stated;
    if (!(fabs(ob_array_real(&actual[OUT_SCORES], slot) - scores[label]) <=
          score_error(op, scores[label])))
      return false;
    if (!listed) return label == candidate->group;
    if (listed[label] || scores[label] < scores[best_class(op, candidate->box, listed)])
      return false;
    listed[label] = true;
  }
  return true;
}

static bool detection_accepts(const ob_call *call, const ob_array *actual) {
  const detector *op = call->memo;
  const size_t sizes[OUTPUTS] = {4 * op->slots, op->slots, op->slots, 1};
  for (size_t i = 0; i < OUTPUTS; i++)
    if (!actual[i].data || ob_array_count(&actual[i]) != sizes[i]) return false;
  double picks = ob_array_real(&actual[OUT_COUNT], 0);
  if (!(picks >= 0 && picks <= (double)op->max_detections && picks == floor(picks))) return false;

  ob_contest contest = open_contest(call, op, &ob_fp64);
  size_t *group_picks = OB_NEW(call->arena, size_t, op->box_count ? op->class_count : 0);
  for (size_t pick = 0; pick < (size_t)picks; pick++) {
    double bar = ob_contest_bar(&contest);
    ob_candidate *winner = NULL;
    for (size_t i = 0; !winner && i < contest.count; i++) {
      ob_candidate *candidate = &contest.candidates[i];
      if (ob_candidate_may_win(candidate, bar) &&
          shows(call, actual, pick * op->stride, &contest.boxes[candidate->box], candidate))
        winner = candidate;
    }
    if (!winner) return false;
    ob_contest_pick(&contest, winner, ++group_picks[winner->group]);
  }
  return ob_contest_bar(&contest) == -INFINITY || picks == (double)op->max_detections;
}

const ob_op ob_detection_ops[] = {
    {"detection_postprocess", compute_detection_postprocess, 3, 4, OB_ACCUMULATION_ORDER,
     .accepts = detection_accepts},
    {0},
};
