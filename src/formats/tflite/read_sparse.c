// Sparse constants. Their values are the leaves of a tree with a level for each axis, and one
// more for each axis that is divided into blocks. A level is dense, or compressed as in CSR.
#include <string.h>

#include "formats/tflite/tflite.h"

enum { MAX_LEVELS = 2 * OB_MAX_RANK };

typedef struct level {
  bool is_sparse;
  size_t size;   // its indices are below this
  size_t stride; // in the dense array, in elements
  ob_flat_list segments, indices;
} level;

typedef struct sparse_tree {
  level levels[MAX_LEVELS];
  size_t level_count;
  ob_bytes values;
  size_t value_size;
  uint8_t *dense;
} sparse_tree;

static ob_flat_list index_list(ob_flat_table table, int type_slot) {
  ob_dtype dtype = ob_tflite_sparse_index_type(ob_flat_integer(table, type_slot, OB_UINT8, 0));
  return ob_flat_numbers(ob_flat_child(table, type_slot + 1), 0, dtype);
}

static bool read_levels(ob_flat_table sparsity, const ob_shape *shape, sparse_tree *tree) {
  ob_flat_list order = ob_flat_numbers(sparsity, TFL_SPARSITY_ORDER, OB_INT32);
  ob_flat_list block_map = ob_flat_numbers(sparsity, TFL_SPARSITY_BLOCK_MAP, OB_INT32);
  ob_flat_list tables = ob_flat_tables(sparsity, TFL_SPARSITY_LEVELS);
  size_t rank = (size_t)shape->rank, count = tree->level_count = rank + block_map.count;
  if (block_map.count > rank || order.count != count || tables.count != count) return false;

  level *of_axis[MAX_LEVELS] = {0}; // the tensor's axes, then the blocks'
  for (size_t i = 0; i < count; i++) {
    ob_flat_table table = ob_flat_table_at(tables, i);
    uint64_t axis = (uint64_t)ob_flat_number_at(order, i);
    if (axis >= count || of_axis[axis]) return false;
    level *each = of_axis[axis] = &tree->levels[i];
    each->is_sparse = ob_flat_integer(table, TFL_LEVEL_IS_SPARSE, OB_BOOL, false);
    each->segments = index_list(table, TFL_LEVEL_SEGMENTS_TYPE);
    each->indices = index_list(table, TFL_LEVEL_INDICES_TYPE);
    each->size = axis < rank ? (size_t)shape->dims[axis]
                             : (size_t)ob_flat_integer(table, TFL_LEVEL_DENSE_SIZE, OB_UINT32, 0);
    each->stride = axis < rank ? ob_shape_span(shape, (int)axis + 1, shape->rank) : 0;
  }
  for (size_t i = 0; i < block_map.count; i++) {
    uint64_t axis = (uint64_t)ob_flat_number_at(block_map, i);
    level *inner = of_axis[rank + i], *outer = axis < rank ? of_axis[axis] : NULL;
    if (!outer || !inner || !inner->size || outer->size % inner->size) return false;
    inner->stride = outer->stride;
    outer->stride *= inner->size;
    outer->size /= inner->size;
  }
  return true;
}

// `position` counts the branches of this depth that come before this one.
static bool scatter(const sparse_tree *tree, size_t depth, size_t position, size_t offset) {
  if (depth == tree->level_count) {
    size_t size = tree->value_size;
    if (position >= tree->values.size / size) return false;
    memcpy(tree->dense + offset * size, tree->values.data + position * size, size);
    return true;
  }
  const level *each = &tree->levels[depth];
  size_t first = position * each->size, end = first + each->size;
  if (each->is_sparse) {
    first = (size_t)ob_flat_number_at(each->segments, position);
    end = (size_t)ob_flat_number_at(each->segments, position + 1);
    // No branch has more children than the level has indices, which also bounds the work.
    if (position + 1 >= each->segments.count || first > end || end > each->indices.count ||
        end - first > each->size)
      return false;
  }
  for (size_t child = first; child < end; child++) {
    size_t index =
        each->is_sparse ? (size_t)ob_flat_number_at(each->indices, child) : child - first;
    if (index >= each->size || !scatter(tree, depth + 1, child, offset + index * each->stride))
      return false;
  }
  return true;
}

ob_error *ob_tflite_densify(ob_flat_table sparsity, ob_bytes values, ob_array *dense) {
  sparse_tree tree = {
      .values = values, .value_size = ob_dtypes[dense->dtype].size, .dense = dense->data};
  if (!ob_array_count(dense)) return NULL;
  if (!read_levels(sparsity, &dense->shape, &tree))
    return ob_fail(OB_ERROR_DATA, "its sparse layout does not fit its shape");
  if (!scatter(&tree, 0, 0, 0))
    return ob_fail(OB_ERROR_DATA, "its sparse indices do not fit its shape and its values");
  return NULL;
}
