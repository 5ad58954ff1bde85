#include "analysis/defects/causes/causes.h"

enum {
  ONE_OPERAND = 1 << 0,
  ALL_OPERANDS = 1 << 1,
  OUTPUT = 1 << 2,
  // What becomes of a zero point: it keeps its number, unless one of these is set.
  ZERO_REREAD = 1 << 3, // its bits are read as the other type too
  ZERO_MOVED = 1 << 4,  // it moves by half the range, as a correct conversion has it
};

static ob_dtype other_sign(ob_dtype dtype) {
  switch (dtype) {
    case OB_INT8: return OB_UINT8;
    case OB_UINT8: return OB_INT8;
    case OB_INT16: return OB_UINT16;
    case OB_UINT16: return OB_INT16;
    case OB_INT32: return OB_UINT32;
    case OB_UINT32: return OB_INT32;
    default: return OB_OPAQUE;
  }
}

static const char *other_name(ob_dtype dtype) {
  return ob_dtypes[other_sign(dtype)].name;
}

static void flip(ob_site *site, int variant, ob_dtype *dtype, ob_quant *quant) {
  const ob_dtype_info *from = &ob_dtypes[*dtype], *to = &ob_dtypes[other_sign(*dtype)];
  *dtype = other_sign(*dtype);
  site->is_edited = true;
  int64_t *zeros = quant->count ? ob_site_own_zero_points(site, quant) : NULL;
  for (size_t i = 0; i < quant->count; i++) {
    if (zeros[i] < from->min || zeros[i] > from->max) continue;
    if (variant & ZERO_MOVED) zeros[i] += to->min - from->min;
    if ((variant & ZERO_REREAD) && (zeros[i] < to->min || zeros[i] > to->max))
      zeros[i] += 2 * (to->min - from->min);
  }
}

static ob_interval read_back(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  return ob_interval_wrapped(interval, 8 * (int)type->size, type->min < 0);
}

static bool can_flip(const ob_site *site, size_t operand) {
  return ob_site_is_data(site, operand) && other_sign(site->inputs[operand].array.dtype);
}

static bool misread(ob_site *site, const ob_guess *guess) {
  for (size_t i = 0; i < site->node.input_count; i++) {
    bool is_chosen = (guess->variant & ONE_OPERAND) && i == guess->operand;
    if (can_flip(site, i) && (is_chosen || (guess->variant & ALL_OPERANDS)))
      flip(site, guess->variant, &site->inputs[i].array.dtype, &site->inputs[i].quant);
  }
  if (!(guess->variant & OUTPUT)) return true;
  flip(site, guess->variant, &site->output.dtype, &site->output.quant);
  site->finish = read_back;
  return true;
}

static ob_interval clamp_to_other(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  const ob_dtype_info *other = &ob_dtypes[other_sign(site->stated->dtype)];
  return ob_site_clamped(site, interval, (double)other->min, (double)other->max);
}

static ob_interval flip_top_bit(const ob_site *site, size_t index, ob_interval interval) {
  interval.centre += ldexp(1, 8 * (int)ob_dtypes[site->stated->dtype].size - 1);
  return read_back(site, index, interval);
}

static bool mistreat_result(ob_site *site, const ob_guess *guess) {
  site->finish = guess->variant ? flip_top_bit : clamp_to_other;
  return true;
}

static bool clamp_operand(ob_site *site, const ob_guess *guess) {
  ob_array *array = ob_site_own_values(site, guess->operand);
  const ob_dtype_info *other = &ob_dtypes[other_sign(array->dtype)];
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    ob_array_set_real(array, i,
                      fmin(fmax(ob_array_real(array, i), (double)other->min), (double)other->max));
  return true;
}

static void propose_for_operand(ob_inquiry *inquiry, const ob_site *site, size_t operand,
                                int zero) {
  const char *name = ob_site_operand_name(site, operand);
  ob_dtype dtype = site->inputs[operand].array.dtype, output = site->stated->dtype;
  ob_propose(inquiry, (ob_guess){misread, operand, ONE_OPERAND | zero}, "reads %s as %s, not as %s",
             name, other_name(dtype), ob_dtypes[dtype].name);
  if (zero == ZERO_MOVED) return;
  // If both sides of a pad are misread, only its border changes.
  if (operand == 0 && other_sign(output))
    ob_propose(inquiry,
               (ob_guess){misread, operand, ONE_OPERAND | OUTPUT | zero,
                          .is_far_fetched = ob_site_adds_border(site)},
               "takes %s and the result for %s, not for %s", name, other_name(dtype),
               ob_dtypes[dtype].name);
  if (!zero)
    ob_propose(inquiry, (ob_guess){clamp_operand, operand}, "clamps %s to the range of %s", name,
               other_name(dtype));
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  ob_dtype output = site->stated->dtype;
  if (other_sign(output)) {
    ob_propose(inquiry, (ob_guess){mistreat_result}, "clamps its %s result to the range of %s",
               ob_dtypes[output].name, other_name(output));
    ob_propose(inquiry, (ob_guess){mistreat_result, .variant = 1},
               "writes its result as %s, which is then read as %s", other_name(output),
               ob_dtypes[output].name);
  }
  static const int zeros[] = {0, ZERO_REREAD, ZERO_MOVED};
  for (size_t z = 0; z < OB_COUNT(zeros); z++) {
    for (size_t i = 0; i < site->node.input_count; i++)
      if (can_flip(site, i)) propose_for_operand(inquiry, site, i, zeros[z]);
    if (other_sign(output) && zeros[z] != ZERO_MOVED)
      ob_propose(inquiry, (ob_guess){misread, .variant = OUTPUT | zeros[z]},
                 "saturates and stores its %s result as %s", ob_dtypes[output].name,
                 other_name(output));
    if (!can_flip(site, 0)) continue;
    ob_dtype input = site->inputs[0].array.dtype;
    if (can_flip(site, 1))
      ob_propose(inquiry, (ob_guess){misread, .variant = ALL_OPERANDS | zeros[z]},
                 "reads its %s operands as %s", ob_dtypes[input].name, other_name(input));
    if (other_sign(output) && (can_flip(site, 1) || zeros[z] == ZERO_MOVED))
      ob_propose(inquiry,
                 (ob_guess){misread, .variant = ALL_OPERANDS | OUTPUT | zeros[z],
                            .is_far_fetched = ob_site_adds_border(site)},
                 "takes its %s operands and result for %s", ob_dtypes[input].name,
                 other_name(input));
  }
}

const ob_defect ob_defect_signedness = {
    {"signedness", "convert the model with the signedness that the backend expects" OB_OR_KEEP_OFF,
     "Signed integers are read or written as unsigned ones, or the reverse.",
     "The op reproduces the output when the bits of its input, weights or result are taken for the "
     "other type, or are clamped to that type's range."},
    propose};
