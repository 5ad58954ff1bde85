// A trace as one side of a diff. The side has a session, pieces and cut models as a live one has,
// and all of them are answered from the file.
#pragma once

#include "analysis/record/tape.h"

// What `record` gives a diff, in place of a trace's path: the trace so far, and the backend.
typedef struct ob_recording {
  ob_tape tape;
  ob_backend_spec spec;
} ob_recording;

typedef struct ob_playback ob_playback;

// If the side is a trace, sets its playback, its session, and the spec of what was recorded.
OB_MUST_USE ob_error *ob_playback_open(ob_comparison *comparison, ob_side *side);
void ob_playback_close(ob_playback *playback); // accepts NULL

size_t ob_playback_sample_count(const ob_playback *playback);
const char *ob_playback_label(const ob_playback *playback, size_t sample, ob_arena *arena);
ob_tape *ob_playback_tape(ob_playback *playback);

// Sets out_values[t] for the inputs, and for the tensors of the exposed run.
OB_MUST_USE ob_error *ob_playback_read(ob_playback *playback, size_t sample, ob_arena *arena,
                                       ob_array *out_values);

// The untouched model's outputs: those of its first run on the sample, and then of its second.
OB_MUST_USE ob_error *ob_playback_run(ob_playback *playback, size_t sample, ob_arena *arena,
                                      ob_array *out_outputs);

// Sets the side's `pieces` and `is_exposed` as the recorded capture left them.
void ob_playback_prepare(const ob_comparison *comparison, ob_side *side);

// Notes the experiments that the trace lacks. Fails if the trace turned out to be damaged.
OB_MUST_USE ob_error *ob_playback_finish(ob_comparison *comparison, const ob_side *side);
