// What a rewrite is given, and the pieces that it builds with. Failure is sticky: once a piece
// can't be made, the later ones do nothing and give tensor 0, and the rewrite does not count.
#pragma once

#include "formats/edit.h"
#include "report/record.h"

enum { OB_FRESH = -2 }; // in place of a result: a new tensor

typedef struct ob_patch {
  const ob_graph *graph;
  const ob_shape *shapes; // see ob_trials_shapes
  const int32_t *producers;
  const size_t *readers; // see ob_tensor_readers
  ob_edit *edit;
  ob_arena *arena;  // the edit's
  bool *is_touched; // per node: some rewrite has changed it
  const ob_finding *finding;
  int variant;
  int32_t index; // of the node to rewrite; new nodes go before it
  const ob_node *node;
  bool has_failed;
} ob_patch;

// What all patches of a graph share. `shapes` is borrowed.
ob_patch ob_patch_blank(const ob_graph *graph, const ob_shape *shapes, ob_arena *arena);
// With an edit of its own, which the caller destroys.
ob_patch ob_patch_start(const ob_patch *blank, const ob_model *model, size_t graph, int variant);

#define OB_LIST(type, ...) (type[]){__VA_ARGS__}, OB_COUNT(((type[]){__VA_ARGS__}))
#define OB_TENSORS(...) OB_LIST(int32_t, __VA_ARGS__)

ob_attribute ob_patch_integers(ob_patch *patch, const char *name, const int64_t *values,
                               size_t count);
ob_attribute ob_patch_text(const char *name, const char *text);

bool ob_patch_is(const ob_patch *patch, const char *kind);
ob_tensor ob_patch_tensor(const ob_patch *patch, int32_t tensor);
ob_shape ob_patch_shape(const ob_patch *patch, int32_t tensor); // as in `shapes`
bool ob_shape_is_fixed(const ob_shape *shape);
ob_shape ob_shape_raised(const ob_shape *shape, int rank); // with leading axes of size 1
bool ob_patch_is_float(const ob_patch *patch, int32_t tensor);
bool ob_patch_is_output(const ob_patch *patch, int32_t tensor);

int32_t ob_patch_operand(const ob_patch *patch, size_t operand); // of the node; or OB_ABSENT
ob_array ob_patch_values(const ob_patch *patch, size_t operand); // NULL data unless it is constant
int ob_patch_position(const ob_patch *patch, size_t operand);    // among the node's inputs
// No operand or result takes its quantisation from further inputs.
bool ob_patch_is_plain(const ob_patch *patch);
bool ob_patch_has_activation(const ob_patch *patch);
int32_t ob_patch_only_reader(const ob_patch *patch, int32_t tensor); // a node, or OB_ABSENT

// New tensors, with the type and quantisation of `like`. A NULL shape is that of `like` too.
int32_t ob_patch_like(ob_patch *patch, int32_t like, const ob_shape *shape);
int32_t ob_patch_constant(ob_patch *patch, int32_t like, const ob_array *values); // of their type
int32_t ob_patch_filled(ob_patch *patch, int32_t like, const ob_shape *shape, double stored);
int32_t ob_patch_scalar(ob_patch *patch, int32_t like, double stored);
int32_t ob_patch_indices(ob_patch *patch, const int64_t *values, size_t count);
int32_t ob_patch_pairs(ob_patch *patch, const int64_t *pairs, int rank); // a pad's amounts

void ob_patch_insert(ob_patch *patch, const ob_draft *draft);

// New nodes, which return their result. A fresh one is like their first input, but for its shape.
int32_t ob_patch_op_with(ob_patch *patch, const char *kind, int32_t result, const int32_t *inputs,
                         size_t count, const ob_attribute *attribute);
#define OB_EMIT(patch, kind, result, ...)                                                          \
  ob_patch_op_with(patch, kind, result, OB_TENSORS(__VA_ARGS__), NULL)
int32_t ob_patch_reshape(ob_patch *patch, int32_t tensor, const ob_shape *shape, int32_t result);
int32_t ob_patch_slice(ob_patch *patch, int32_t tensor, const int64_t *begins, const int64_t *steps,
                       const ob_shape *shape, int32_t result); // `steps` may be NULL
int32_t ob_patch_part(ob_patch *patch, int32_t tensor, int axis, int64_t begin, int64_t length);
int32_t ob_patch_join(ob_patch *patch, const int32_t *parts, size_t count, int axis,
                      int32_t result);
int32_t ob_patch_reduce(ob_patch *patch, const char *kind, int32_t tensor, int first, int end);

void ob_patch_visit(ob_patch *patch, int32_t node); // makes it the node to rewrite
// Drops a node, so that new ones can write its results. They go where it was.
void ob_patch_take(ob_patch *patch, int32_t node);
// Takes the node, and puts a copy there. `inputs` start as ob_patch_inputs gives them.
int32_t *ob_patch_inputs(ob_patch *patch);
int32_t ob_patch_again(ob_patch *patch, const int32_t *inputs, int32_t result,
                       const ob_attribute *changes, size_t change_count);
void ob_patch_copy_node(ob_patch *patch, const int32_t *inputs, size_t input_count,
                        const int32_t *outputs, const ob_attribute *changes, size_t change_count);
