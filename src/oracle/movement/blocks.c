// Ops that move blocks of pixels into the channels or the batch, and back. Each is a transposition
// of a view in which the spatial axes are split into block and position.
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"

static const int swap_middle[] = {0, 1, 3, 2, 4, 5};

static ob_error *read_block_size(const ob_call *call, int64_t *out_block) {
  *out_block = ob_node_integer(call->node, "block_size", 0);
  OB_REQUIRE(call->inputs[0].array.shape.rank == 4, "the input must have rank 4");
  OB_REQUIRE(*out_block >= 1 && *out_block <= INT16_MAX, "the block size is %" PRId64, *out_block);
  return NULL;
}

static ob_error *swap_blocks(ob_call *call, const ob_shape *view, const ob_shape *shape) {
  OB_TRY(ob_shape_check(view));
  ob_remap map = ob_remap_transpose(view, swap_middle);
  return ob_result_remapped(call, 0, &map, shape);
}

// With `layout` = `channels_first`. A pixel's place in its block is the outer part of the channel
// index, or with `mode` = `CRD` the inner part.
static ob_error *move_planar_blocks(ob_call *call, bool to_depth) {
  const int64_t *dims = call->inputs[0].array.shape.dims;
  int64_t block;
  int is_inner;
  OB_TRY(read_block_size(call, &block));
  OB_TRY(ob_read_choice(call, "mode", (const char *const[]){"DCR", "CRD", NULL}, &is_inner));
  OB_REQUIRE(to_depth ? dims[2] % block == 0 && dims[3] % block == 0
                      : dims[1] % (block * block) == 0,
             "blocks do not divide the input");
  int64_t depth = to_depth ? dims[1] : dims[1] / (block * block);
  int64_t rows = to_depth ? dims[2] / block : dims[2],
          columns = to_depth ? dims[3] / block : dims[3];
  // Axis i of the deep view is axis order[i] of the wide one.
  static const int orders[2][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
  ob_shape wide = {6, {dims[0], depth, rows, block, columns, block}}, deep = {6};
  int inverse[6];
  for (int axis = 0; axis < 6; axis++) {
    deep.dims[axis] = wide.dims[orders[is_inner][axis]];
    inverse[orders[is_inner][axis]] = axis;
  }
  OB_TRY(ob_shape_check(&wide));
  ob_remap map =
      to_depth ? ob_remap_transpose(&wide, orders[is_inner]) : ob_remap_transpose(&deep, inverse);
  ob_shape shape = to_depth ? (ob_shape){4, {dims[0], depth * block * block, rows, columns}}
                            : (ob_shape){4, {dims[0], depth, rows * block, columns * block}};
  return ob_result_remapped(call, 0, &map, &shape);
}

static ob_error *compute_space_to_depth(ob_call *call) {
  if (ob_call_says(call, "layout", "channels_first")) return move_planar_blocks(call, true);
  const int64_t *dims = call->inputs[0].array.shape.dims;
  int64_t block;
  OB_TRY(read_block_size(call, &block));
  OB_REQUIRE(dims[1] % block == 0 && dims[2] % block == 0, "blocks do not divide the image");
  int64_t rows = dims[1] / block, columns = dims[2] / block;
  return swap_blocks(call, &(ob_shape){6, {dims[0], rows, block, columns, block, dims[3]}},
                     &(ob_shape){4, {dims[0], rows, columns, dims[3] * block * block}});
}

static ob_error *compute_depth_to_space(ob_call *call) {
  if (ob_call_says(call, "layout", "channels_first")) return move_planar_blocks(call, false);
  const int64_t *dims = call->inputs[0].array.shape.dims;
  int64_t block;
  OB_TRY(read_block_size(call, &block));
  OB_REQUIRE(dims[3] % (block * block) == 0, "blocks do not divide the channels");
  int64_t depth = dims[3] / (block * block);
  return swap_blocks(call, &(ob_shape){6, {dims[0], dims[1], dims[2], block, block, depth}},
                     &(ob_shape){4, {dims[0], dims[1] * block, dims[2] * block, depth}});
}

// Batch, one or two spatial axes, and channels. A missing second axis has size and block 1.
typedef struct batch_geometry {
  ob_shape image; // always of rank 4
  int64_t blocks[2];
  int64_t before[2], after[2]; // padded or cropped
  bool has_columns;
} batch_geometry;

static ob_error *read_batch_geometry(const ob_call *call, batch_geometry *out_geometry) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  if (shape->rank != 3 && shape->rank != 4)
    return ob_fail(OB_ERROR_UNSUPPORTED, "an input of rank %d", shape->rank);
  size_t spatial = (size_t)shape->rank - 2;
  const int64_t *blocks, *margins;
  OB_TRY(ob_read_counted(call, 1, spatial, &blocks));
  OB_TRY(ob_read_counted(call, 2, 2 * spatial, &margins));
  *out_geometry = (batch_geometry){.image = spatial == 2 ? *shape : ob_shape_with_axis(shape, 2, 1),
                                   .blocks = {1, 1},
                                   .has_columns = spatial == 2};
  for (size_t i = 0; i < spatial; i++) {
    OB_REQUIRE(blocks[i] >= 1, "a block size is %" PRId64, blocks[i]);
    OB_REQUIRE(margins[2 * i] >= 0 && margins[2 * i + 1] >= 0, "a margin is negative");
    out_geometry->blocks[i] = blocks[i];
    out_geometry->before[i] = margins[2 * i];
    out_geometry->after[i] = margins[2 * i + 1];
  }
  return NULL;
}

// Pads the spatial axes if `sign` is 1, and crops them if it is -1.
static ob_remap margin_map(const batch_geometry *geometry, const ob_shape *image, int sign) {
  ob_remap map = ob_remap_identity(image);
  for (int i = 0; i < 2; i++) {
    map.axes[1 + i].start = -sign * geometry->before[i];
    map.axes[1 + i].count += sign * (geometry->before[i] + geometry->after[i]);
  }
  return map;
}

static ob_error *start_output(ob_call *call, const batch_geometry *geometry, ob_shape image) {
  if (!geometry->has_columns) image = ob_shape_without_axis(&image, 2);
  return ob_result_moved(call, 0, &call->inputs[0], &image);
}

static ob_error *compute_space_to_batch(ob_call *call) {
  batch_geometry geometry = {.blocks = {1, 1}};
  OB_TRY(read_batch_geometry(call, &geometry));
  ob_remap padding = margin_map(&geometry, &geometry.image, 1);
  ob_shape image = ob_remap_shape(&padding);
  const int64_t *dims = image.dims, *blocks = geometry.blocks;
  OB_REQUIRE(dims[1] % blocks[0] == 0 && dims[2] % blocks[1] == 0,
             "blocks do not divide the padded image");
  int64_t rows = dims[1] / blocks[0], columns = dims[2] / blocks[1];
  ob_shape view = {6, {dims[0], rows, blocks[0], columns, blocks[1], dims[3]}};
  OB_TRY(ob_shape_check(&view));
  OB_TRY(start_output(call, &geometry,
                      (ob_shape){4, {dims[0] * blocks[0] * blocks[1], rows, columns, dims[3]}}));
  ob_array padded = ob_array_create(call->arena, call->inputs[0].array.dtype, &view);
  OB_TRY(ob_remap_padded(call, &padding, NULL, &padded));
  ob_remap split = ob_remap_transpose(&view, (const int[]){2, 4, 0, 1, 3, 5});
  ob_remap_apply(&split, &padded, &call->outputs[0].array);
  return NULL;
}

static ob_error *compute_batch_to_space(ob_call *call) {
  batch_geometry geometry = {.blocks = {1, 1}};
  OB_TRY(read_batch_geometry(call, &geometry));
  const int64_t *dims = geometry.image.dims, *blocks = geometry.blocks;
  OB_REQUIRE(dims[0] % (blocks[0] * blocks[1]) == 0, "blocks do not divide the batch");
  int64_t batch = dims[0] / (blocks[0] * blocks[1]);
  ob_shape view = {6, {blocks[0], blocks[1], batch, dims[1], dims[2], dims[3]}};
  OB_TRY(ob_shape_check(&view));
  ob_shape image = {4, {batch, dims[1] * blocks[0], dims[2] * blocks[1], dims[3]}};
  ob_remap cropping = margin_map(&geometry, &image, -1);
  OB_TRY(start_output(call, &geometry, ob_remap_shape(&cropping)));
  ob_array whole = ob_array_create(call->arena, call->inputs[0].array.dtype, &image);
  ob_remap merge = ob_remap_transpose(&view, (const int[]){2, 3, 0, 4, 1, 5});
  ob_remap_apply(&merge, &call->inputs[0].array, &whole);
  ob_remap_apply(&cropping, &whole, &call->outputs[0].array);
  return NULL;
}

const ob_op ob_blocks_ops[] = {
    OB_MOVER("space_to_depth", compute_space_to_depth, 1, 0),
    OB_MOVER("depth_to_space", compute_depth_to_space, 1, 0),
    OB_MOVER("space_to_batch_nd", compute_space_to_batch, 3, OB_OPERAND(1) | OB_OPERAND(2)),
    OB_MOVER("batch_to_space_nd", compute_batch_to_space, 3, OB_OPERAND(1) | OB_OPERAND(2)),
    {0},
};
