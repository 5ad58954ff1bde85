// The state of one alignment, which its steps share.
#pragma once

#include "data/align/layout.h"
#include "oracle/machine.h"

enum {
  OB_ALIGN_SAMPLES = 4, // at most so many decide
  OB_GLANCE = 1024,     // values compared while searching,
  OB_STUDY = 1 << 16,   // and while deciding
  OB_INPUT_NODE = -1,   // the graph's inputs count as the results of this node
};

// Misfits. A sound 8-bit layer is mostly close, and good even with poorly quantised weights.
// They only choose among readings and places: whether a layer is right is for the judge.
#define OB_CLOSE 0.04
#define OB_GOOD 0.3
#define OB_RELATED 0.9

typedef struct ob_likeness {
  ob_reading reading;
  double misfit; // INFINITY if the layer can't be this tensor; NAN if the oracle can't tell
  double unlikeness;
  bool is_telling;
  bool had_layouts; // the shapes left a choice
  bool keeps_step;  // that of the op's operand
} ob_likeness;

// A tensor's layer.
typedef struct ob_seat {
  int32_t layer; // or OB_ABSENT
  ob_fate outcome;
  ob_likeness fit;
  ob_shape shape;
  ob_reading first_reading; // before later layers revised it
  bool is_confirmed;        // a later layer agrees with the first reading
  int32_t twin;             // a later tensor that the layer fits just as well, or OB_ABSENT
  ob_likeness twin_fit;
  int32_t carried; // a layer that an earlier op of a fused group passed on, or OB_ABSENT
} ob_seat;

typedef struct ob_candidate {
  int32_t claim;      // the tensor that it names, or OB_ABSENT
  int32_t hint;       // the one that its stem names
  int32_t next_claim; // another layer with the same claim
  int32_t home;       // the tensor that it has been given
  bool is_ignored;
  bool is_raw_input;   // a later layer holds it with a mean and scale, and is the input
  const char *refusal; // why it can't be the tensor that it names; it is then free to be another
  ob_array loaded[OB_ALIGN_SAMPLES];
} ob_candidate;

// What the matched layers have in common. A layer that is alone in departing from it is wrong.
typedef struct ob_habits {
  size_t layouts[OB_LAYOUTS], dtypes[OB_DTYPE_COUNT];
  size_t fitted, offset;  // layers with a fitted step; those with a zero point too
  size_t stored, shifted; // layers of quantised tensors; those moved to the other signedness
} ob_habits;

typedef struct ob_matcher {
  const ob_align_request *request;
  const ob_graph *graph;
  ob_arena arena;
  ob_error *error; // the first of loading
  ob_machine *machine;
  size_t samples;
  ob_array *values[OB_ALIGN_SAMPLES]; // per tensor: its layer's, or else recomputed
  ob_array *given[OB_ALIGN_SAMPLES];  // per tensor: the user's inputs
  int32_t *producers;
  bool *is_live, *is_output; // live: it follows from the inputs, so a layer can be it
  size_t *marks, mark;       // per tensor, for searches

  ob_seat *seats;
  int32_t *first_claims; // per tensor
  int32_t *placed;       // per tensor: a layer put there in spite of its values, or OB_ABSENT
  ob_candidate *standings;
  size_t cursor; // the layer that was matched last
  int floor;     // results of nodes before this one are not revised

  ob_habits habits;
  ob_layout presumed; // where no layer fits well enough to show the layout
  bool knows_habits;  // they are those of a whole earlier walk
  size_t spare_steps; // of the oracle, for looking far ahead and for revising
} ob_matcher;

// values.c
const ob_array *ob_matcher_load(ob_matcher *matcher, int32_t layer, size_t sample);
void ob_matcher_compute(ob_matcher *matcher, int node); // its results that have no layer
bool ob_matcher_shape(const ob_matcher *matcher, int32_t tensor, const ob_dumped *layer,
                      ob_shape *out_shape);
OB_MUST_USE ob_error *ob_matcher_adopt(ob_matcher *matcher, int32_t tensor); // its seat's values
void ob_matcher_free_values(ob_matcher *matcher);
const int32_t *ob_matcher_results(const ob_matcher *matcher, int node, size_t *out_count);
bool ob_matcher_spend(ob_matcher *matcher, size_t steps);

// compare.c: the best reading of a layer as a tensor, on at most `limit` values.
bool ob_matcher_sizes_agree(const ob_matcher *matcher, int32_t layer, int32_t tensor);
ob_likeness ob_matcher_compare(ob_matcher *matcher, int32_t layer, int32_t tensor, size_t limit);
unsigned ob_matcher_layouts(const ob_matcher *matcher, int32_t layer,
                            const ob_shape *shape); // bits
void ob_habits_add(ob_habits *habits, const ob_tensor *tensor, const ob_seat *seat);

// walk.c
bool ob_matcher_is_free(const ob_matcher *matcher, int32_t layer);
// The free layer that fits a tensor best, by misfit or by unlikeness; or OB_ABSENT.
int32_t ob_matcher_search(ob_matcher *matcher, int32_t tensor, bool by_unlikeness,
                          ob_likeness *out_fit);
void ob_matcher_walk(ob_matcher *matcher, int first, int end); // matches these nodes' results anew

// fusion.c: a later tensor that the layer is rather than this one, or OB_ABSENT. Sets the twin.
int32_t ob_matcher_look_ahead(ob_matcher *matcher, int32_t tensor, ob_seat *seat);

// revise.c: reads the layers before a tensor as the tensor's own layer shows that the device did.
// `layer` may be OB_ABSENT, for any free one. True if something changed.
bool ob_matcher_revise(ob_matcher *matcher, int32_t tensor, int32_t layer, double misfit);

// leftovers.c
void ob_matcher_place_leftovers(ob_matcher *matcher);
int32_t ob_matcher_original(ob_matcher *matcher,
                            int32_t layer); // the matched tensor that it copies

// inputs.c
void ob_matcher_guess_inputs(ob_matcher *matcher);
bool ob_matcher_drop_wrong_guesses(ob_matcher *matcher); // true if there were any
void ob_matcher_follow_conversion(ob_matcher *matcher, int32_t input);
