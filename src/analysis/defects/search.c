#include "analysis/diagnosis.h"

ob_diagnosis ob_diagnose(const ob_case *faulty, ob_arena *arena) {
  (void)faulty, (void)arena;
  return (ob_diagnosis){0};
}

size_t ob_defect_count(void) {
  return 0;
}

const ob_cause *ob_defect_cause(size_t index) {
  (void)index;
  return NULL;
}
