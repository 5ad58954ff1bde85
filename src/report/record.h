// The one record of a diff. The JSON and the text are renderings of it. Its strings are raw, and
// all of it lives in the arena of whoever made it.
#pragma once

#include "graph/array.h"
#include "report/alignment.h"

typedef enum ob_verdict {
  OB_VERDICT_IDENTICAL,
  OB_VERDICT_ROUNDING,
  OB_VERDICT_FAULT,
  OB_VERDICT_FALLBACK,
  OB_VERDICT_INCONCLUSIVE,
} ob_verdict;

// From best to worst.
typedef enum ob_status {
  OB_STATUS_EXACT,
  OB_STATUS_ROUNDING,
  OB_STATUS_UNCHECKED,
  OB_STATUS_FAULT
} ob_status;

// In the order in which findings are listed.
typedef enum ob_severity { OB_SEVERITY_FAULT, OB_SEVERITY_ROUNDING, OB_SEVERITY_NOTE } ob_severity;

typedef enum ob_confidence { OB_UNKNOWN, OB_LIKELY, OB_PROVEN } ob_confidence;

typedef enum ob_role { OB_ROLE_TARGET, OB_ROLE_REF, OB_ROLES } ob_role;

extern const char *const ob_verdict_names[],
    *const ob_status_names[], *const ob_severity_names[], *const ob_confidence_names[],
                                                              *const ob_role_names[];

typedef struct ob_side_record {
  const char *backend; // as typed
  const char *label;
  const char *runtime, *version, *binding, *location; // NULL if not known
  const char *place, *device, *architecture; // likewise; the place is NULL for this machine
  size_t builds;
  int64_t nodes, delegated, partitions; // -1 if not known
  const char *profile;                  // one that gives every op's bytes, or NULL
  size_t replayed, reproduced;          // samples, under the rules that were found
  size_t changed_by_looking;            // samples whose outputs changed when tensors were exposed
  ob_alignment_record alignment;
} ob_side_record;

typedef struct ob_input_record {
  const char *name;
  ob_dtype dtype;
  ob_shape shape;
  const char *source;
} ob_input_record;

typedef struct ob_output_record {
  const char *name;
  bool is_compared;
  bool is_quantised;
  size_t samples_differing;
  double max_abs_diff;       // of stored values, where both are finite
  size_t samples_non_finite; // NaN or infinity on one side only
  size_t top1_flips;
} ob_output_record;

// Along one axis: how many indices have a wrong value, and the first and last of them.
typedef struct ob_axis_extent {
  size_t affected, first, last;
} ob_axis_extent;

// Where a fault's wrong values lie on its worst sample, in stored units.
typedef struct ob_error_shape {
  size_t sample;
  int32_t tensor;
  ob_shape shape;
  size_t outside;
  ob_axis_extent axes[OB_MAX_RANK];
  ob_shape position; // of the worst value
  double expected, actual, allowance;
  const char *description;
} ob_error_shape;

// The backend's values less those that a cause gives, on the worst sample; NaN where it gives none.
typedef struct ob_residue {
  const float *values; // NULL if the cause predicts nothing
  size_t count;
  int32_t tensor;
  bool is_in_steps;
} ob_residue;

// What a finding's ops alone do to the model's outputs.
typedef struct ob_effect {
  size_t samples_tried, samples_changed, flips;
  double push; // summed over the flipped samples: how far it moves the scores toward the flip
} ob_effect;

// A sample whose prediction differs. Scores are in stored units.
typedef struct ob_flip {
  size_t sample;
  const char *label;
  size_t output;
  size_t first; // the element where the row of scores starts
  size_t classes[OB_ROLES];
  double leads[OB_ROLES]; // of each side's class over the other's, on that side
  // From --labels.
  const char *names[OB_ROLES]; // of the classes, or NULL
  bool has_truth;
  size_t truth;
  const char *truth_name; // or NULL
} ob_flip;

typedef struct ob_finding {
  ob_severity severity;
  const char *cause; // NULL for a note
  ob_confidence confidence;
  ob_role side;
  const int32_t *ops; // in execution order; none if it is not about an op
  size_t op_count;
  bool is_folded;  // they run as one integer op
  int32_t main_op; // the one that has the defect, or else the first
  const char *op;
  const char *tensor;
  const char *message;
  const char *remedy;
  const char *log;
  const char **also_fits;
  size_t also_fits_count;
  const char *rules[OB_ROLES]; // rounding: each side's, or NULL
  const char *mechanism;       // rounding: what each side does, the same words for the same rules
  const ob_error_shape *error; // or NULL
  bool has_trigger;
  int32_t trigger;        // an op without which the fault does not show
  const char *twin_layer; // if two files differ here, and no runtime is to blame: the other's layer
  const char *lowest_level; // of optimisation that shows the fault, or NULL
  const char *cure;         // a backend's key=value that was seen to end it, or NULL
  bool is_cured_by_option;  // it was seen on these very ops, and is no level
  bool is_captured;         // the fault is in the tensors that were judged op by op
  bool is_grouped;          // or in those of the side's quantised groups
  ob_effect effect;
  bool is_about_input; // and so comes before every op
  ob_residue residue;
} ob_finding;

typedef struct ob_op_side_record {
  bool is_judged;
  const char *rule; // or NULL
  const char **fits;
  size_t fit_count;
  double allowance_used;
  double max_error;
  const char *where; // on an accelerator: "delegate", "cpu" or "unknown". Otherwise NULL
} ob_op_side_record;

typedef struct ob_op_record {
  const char *op;
  const char *tensor;
  ob_status status;
  ob_op_side_record sides[OB_ROLES];
} ob_op_record;

// Other kernels for one side, and what the oracle predicts for them.
typedef struct ob_alternative {
  ob_role side;
  const char *profile;
  const char *description;
  const char *selection;
  size_t samples, samples_differing; // from the other side
} ob_alternative;

enum { OB_MAX_FLIPS = 1000 };

typedef struct ob_record {
  const char *model;
  const char *signature; // or NULL
  ob_verdict verdict;
  const char *summary;
  const char *evidence; // or NULL
  const char *coverage;
  const char **advice; // for rounding as a whole, a line each
  size_t advice_count;
  size_t samples, samples_judged, samples_differing, samples_flipped;
  ob_side_record sides[OB_ROLES];
  ob_input_record *inputs;
  size_t input_count;
  ob_output_record *outputs;
  size_t output_count;
  ob_flip *flips; // the first OB_MAX_FLIPS
  size_t flip_count;
  ob_finding *findings;
  size_t finding_count;
  ob_op_record *ops;
  size_t op_count;
  const int32_t *file_indices; // per op, if the file lists them out of order; else NULL
  ob_alternative *alternatives;
  size_t alternative_count;
  struct ob_vendor_record *vendors[OB_ROLES]; // or NULL: see vendor.h
} ob_record;

// Appends a zeroed finding. The pointer holds until the next call.
ob_finding *ob_record_add(ob_record *record, ob_arena *arena, ob_severity severity);
size_t ob_record_count(const ob_record *record, ob_severity severity);

// Puts the findings in order of severity, and then of execution.
void ob_record_sort(ob_record *record, ob_arena *arena);

// "op 3", "ops 3, 4", or "ops 3 to 40" for many.
const char *ob_ops_text(ob_arena *arena, const int32_t *ops, size_t count);
