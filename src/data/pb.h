// ONNX's .pb files of one tensor, and its test_data_set_* folders of input_N.pb and output_N.pb.
#pragma once

#include "data/names.h"
#include "data/npy.h"

// As ob_npy_open and ob_npy_read, which call them.
OB_MUST_USE ob_error *ob_pb_open(const ob_entry *entry, ob_npy *out_npy);
OB_MUST_USE ob_error *ob_pb_read(ob_npy_window *window, const ob_npy *npy, size_t part,
                                 size_t parts, void *out_data);

// Sets a .pb entry's key to the name of the tensor that it is for. That is the name stored in it,
// or its position; outside a test set, the file's own name comes first. Other entries are left.
OB_MUST_USE ob_error *ob_pb_name_entry(const ob_graph *graph, const ob_names *names,
                                       bool is_in_test_set, ob_arena *arena, ob_entry *entry);
// The same for all of a folder. It is a test set if it holds input_0.pb.
OB_MUST_USE ob_error *ob_pb_name_entries(const ob_graph *graph, const ob_names *names,
                                         ob_entry *entries, size_t count, ob_arena *arena,
                                         bool *out_is_test_set);

bool ob_pb_has_first_input_beside(const ob_entry *entry);
bool ob_pb_is_output(const ob_entry *entry);
