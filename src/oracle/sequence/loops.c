// Loops whose body carries some values to the next trip, and gives others to be stacked.
#include <string.h>

#include "oracle/limits.h"
#include "oracle/machine.h"
#include "oracle/movement/operands.h"
#include "oracle/sequence/control.h"

typedef struct stack {
  ob_shape row_shape;
  ob_buffer rows;
} stack;

typedef struct looper {
  ob_call *call;
  const ob_graph *body;
  size_t leading; // the body's outputs before the carried ones
  size_t carried, stacked, trips;
  ob_array *inputs, *outputs; // of the body
  ob_array *state;            // the carried ones among `inputs`
  stack *stacks;
  ob_arena arenas[2]; // a trip reads from one and writes to the other
} looper;

static ob_arena *begin_trip(looper *loop) {
  ob_arena *arena = &loop->arenas[loop->trips % 2];
  ob_arena_clear(arena);
  return arena;
}

static ob_error *run_trip(looper *loop, ob_arena *arena) {
  ob_call *call = loop->call;
  OB_TRY(ob_machine_count_trip(call->machine));
  OB_TRY(ob_callee_run(call, 0, loop->inputs, call->input_count, arena, loop->outputs,
                       loop->leading + call->output_count));
  for (size_t i = 0; i < loop->carried; i++) loop->state[i] = loop->outputs[loop->leading + i];
  for (size_t i = 0; i < loop->stacked; i++) {
    const ob_array *row = &loop->outputs[loop->leading + loop->carried + i];
    stack *onto = &loop->stacks[i];
    if (loop->trips == 0) onto->row_shape = row->shape;
    OB_REQUIRE(row->dtype == call->outputs[loop->carried + i].tensor->dtype &&
                   ob_shape_equal(&row->shape, &onto->row_shape),
               "the rows of output %zu differ in shape or type", loop->carried + i);
    ob_shape so_far = {2, {(int64_t)loop->trips + 1, (int64_t)ob_array_count(row)}};
    OB_TRY(ob_limit_result(call, &so_far));
    ob_buffer_append(&onto->rows, row->data, ob_array_size(row));
  }
  loop->trips++;
  return NULL;
}

// An array, seen as `outer` blocks of one run of `size` bytes per position along an axis.
typedef struct slicing {
  int axis;
  size_t outer, length, size;
  bool is_reversed;
} slicing;

static ob_error *find_axis(const ob_node *node, const char *name, size_t index, int rank,
                           int *out_axis) {
  return ob_resolve_axis(ob_node_integer_at(node, name, index, 0), rank, out_axis);
}

static slicing slicing_of(const ob_array *array, int axis, bool is_reversed) {
  const ob_shape *shape = &array->shape;
  return (slicing){axis, ob_shape_span(shape, 0, axis), (size_t)shape->dims[axis],
                   ob_shape_span(shape, axis + 1, shape->rank) * ob_dtypes[array->dtype].size,
                   is_reversed};
}

static char *run_at(const ob_array *array, const slicing *along, size_t block, size_t trip) {
  size_t position = along->is_reversed ? along->length - 1 - trip : trip;
  return (char *)array->data + (block * along->length + position) * along->size;
}

// Without a trip, a row has the shape that the body states, with 0 for what is unknown.
static ob_shape stated_row_shape(const looper *loop, size_t output) {
  const ob_tensor *tensor = &loop->body->tensors[loop->body->outputs[loop->leading + output]];
  ob_shape shape = tensor->is_shapeless ? (ob_shape){0} : tensor->signature;
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] < 0) shape.dims[axis] = 0;
  return shape;
}

static ob_error *deliver_stack(const looper *loop, size_t index) {
  ob_call *call = loop->call;
  size_t output = loop->carried + index;
  ob_shape shape = loop->trips ? loop->stacks[index].row_shape : stated_row_shape(loop, output);
  if (shape.rank == OB_MAX_RANK)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a rank past %d", OB_MAX_RANK);
  int axis = 0;
  OB_TRY(find_axis(call->node, "scan_output_axes", index, shape.rank + 1, &axis));
  shape = ob_shape_with_axis(&shape, axis, (int64_t)loop->trips);
  OB_TRY(ob_result_exact(call, output, &shape));
  const ob_array *whole = &call->outputs[output].array;
  slicing along =
      slicing_of(whole, axis, ob_node_integer_at(call->node, "scan_output_directions", index, 0));
  const uint8_t *rows = loop->stacks[index].rows.data;
  for (size_t trip = 0; along.size && trip < loop->trips; trip++)
    for (size_t block = 0; block < along.outer; block++, rows += along.size)
      memcpy(run_at(whole, &along, block, trip), rows, along.size);
  return NULL;
}

// `first_carried` is the place of the carried values among the operands, and the body's inputs.
static ob_error *run_loop(ob_call *call, size_t first_carried, size_t leading,
                          ob_error *(*run_trips)(looper *loop)) {
  int64_t carried = ob_node_integer(call->node, "carried", 0);
  looper loop = {call, .leading = leading, .carried = (size_t)carried};
  OB_TRY(ob_callee_find(call, 0, &loop.body));
  OB_REQUIRE(carried >= 0 && loop.carried <= call->output_count &&
                 first_carried + loop.carried <= call->input_count &&
                 loop.body->input_count == call->input_count &&
                 loop.body->output_count == leading + call->output_count,
             "its inputs and outputs don't fit those of its body");
  loop.stacked = call->output_count - loop.carried;
  loop.inputs = ob_call_arrays(call);
  loop.state = loop.inputs + first_carried;
  loop.outputs = OB_NEW(call->arena, ob_array, loop.body->output_count);
  loop.stacks = OB_NEW(call->arena, stack, loop.stacked);
  ob_error *error = run_trips(&loop);
  if (!error) error = ob_call_deliver(call, loop.state, loop.carried);
  for (size_t i = 0; i < loop.stacked; i++) {
    if (!error) error = deliver_stack(&loop, i);
    ob_buffer_clear(&loop.stacks[i].rows);
  }
  ob_arena_clear(&loop.arenas[0]);
  ob_arena_clear(&loop.arenas[1]);
  return error;
}

enum { TRIP_LIMIT, CONDITION, FIRST_CARRIED };

// A single number, as a vector if the body says so.
static ob_array single(const looper *loop, size_t input, ob_dtype dtype, int64_t value) {
  const ob_tensor *tensor = &loop->body->tensors[loop->body->inputs[input]];
  ob_shape shape = {!tensor->is_shapeless && tensor->shape.rank > 0, {1}};
  ob_array array = ob_array_create(loop->call->arena, dtype, &shape);
  ob_array_set_integer(&array, 0, value);
  return array;
}

static ob_error *count_trips(looper *loop) {
  const ob_operand *limit = ob_call_optional(loop->call, TRIP_LIMIT);
  const ob_operand *condition = ob_call_optional(loop->call, CONDITION);
  OB_REQUIRE(!limit || (limit->array.dtype == OB_INT64 && ob_array_count(&limit->array) == 1),
             "its trip count is not a single int64");
  int64_t most = limit ? ob_array_integer(&limit->array, 0) : INT64_MAX;
  bool goes_on = true;
  if (condition) OB_TRY(ob_truth_of(&condition->array, &goes_on));
  loop->inputs[TRIP_LIMIT] = single(loop, TRIP_LIMIT, OB_INT64, 0);
  loop->inputs[CONDITION] = single(loop, CONDITION, OB_BOOL, 1);
  while (goes_on && (int64_t)loop->trips < most) {
    ob_array_set_integer(&loop->inputs[TRIP_LIMIT], 0, (int64_t)loop->trips);
    OB_TRY(run_trip(loop, begin_trip(loop)));
    OB_TRY(ob_truth_of(&loop->outputs[0], &goes_on));
  }
  return NULL;
}

// Operands: a limit of trips and a first condition (either may be absent), the carried values, and
// what else the body reads. The body gets the trip's number, and gives a condition first.
static ob_error *compute_loop(ob_call *call) {
  return run_loop(call, FIRST_CARRIED, 1, count_trips);
}

static ob_array slice_at(const ob_array *whole, const slicing *along, size_t trip,
                         ob_arena *arena) {
  ob_shape shape = ob_shape_without_axis(&whole->shape, along->axis);
  ob_array slice = ob_array_create(arena, whole->dtype, &shape);
  for (size_t block = 0; along->size && block < along->outer; block++)
    memcpy((char *)slice.data + block * along->size, run_at(whole, along, block, trip),
           along->size);
  return slice;
}

static ob_error *scan_inputs(looper *loop) {
  const ob_call *call = loop->call;
  int64_t count = ob_node_integer(call->node, "num_scan_inputs", 0);
  OB_REQUIRE(count > 0 && (size_t)count <= call->input_count - loop->carried,
             "it has too few inputs to scan");
  const ob_operand *scanned = &call->inputs[loop->carried];
  slicing *along = OB_NEW(call->arena, slicing, (size_t)count);
  for (size_t i = 0; i < (size_t)count; i++) {
    int axis = 0;
    OB_TRY(find_axis(call->node, "scan_input_axes", i, scanned[i].array.shape.rank, &axis));
    along[i] = slicing_of(&scanned[i].array, axis,
                          ob_node_integer_at(call->node, "scan_input_directions", i, 0));
    OB_REQUIRE(along[i].length == along[0].length, "the inputs that it scans differ in length");
  }
  while (loop->trips < along[0].length) {
    ob_arena *arena = begin_trip(loop);
    for (size_t i = 0; i < (size_t)count; i++)
      loop->inputs[loop->carried + i] = slice_at(&scanned[i].array, &along[i], loop->trips, arena);
    OB_TRY(run_trip(loop, arena));
  }
  return NULL;
}

// Operands: the carried values, those of which each trip gets a slice, and what else the body
// reads.
static ob_error *compute_scan(ob_call *call) {
  return run_loop(call, 0, 0, scan_inputs);
}

const ob_op ob_loops_ops[] = {
    {"loop", compute_loop, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {"scan", compute_scan, 1, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {0},
};
