#include "analysis/defects/causes/table.h"

// ROW(name) stands for the ob_defect_name that name.c defines.
#define DEFECTS(ROW)                                                                               \
  ROW(op_skipped)                                                                                  \
  ROW(activation)                                                                                  \
  ROW(signedness)                                                                                  \
  ROW(bias)                                                                                        \
  ROW(padding_value)                                                                               \
  ROW(window_geometry)                                                                             \
  ROW(resize_convention)                                                                           \
  ROW(per_channel_scale)                                                                           \
  ROW(broadcast)                                                                                   \
  ROW(truncation)                                                                                  \
  ROW(saturation)                                                                                  \
  ROW(integer_overflow)                                                                            \
  ROW(fp16_overflow)                                                                               \
  ROW(cancellation)                                                                                \
  ROW(partial_write)                                                                               \
  ROW(partial_sum)                                                                                 \
  ROW(zero_point)                                                                                  \
  ROW(attribute)                                                                                   \
  ROW(layout)                                                                                      \
  ROW(scale)                                                                                       \
  ROW(non_finite)

#define DECLARE(name) extern const ob_defect ob_defect_##name;
DEFECTS(DECLARE)

#define ADDRESS(name) &ob_defect_##name,
const ob_defect *const ob_defects[] = {DEFECTS(ADDRESS)};

size_t ob_defect_count(void) {
  return OB_COUNT(ob_defects);
}

const ob_cause *ob_defect_cause(size_t index) {
  return &ob_defects[index]->cause;
}
