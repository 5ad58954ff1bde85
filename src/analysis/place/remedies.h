// What to change in a refused op, where no rule says more.
#pragma once

const char *ob_remedy_for_op(const char *op);

// From a runtime's own words about the op.
const char *ob_remedy_for_words(const char *op, const char *words);
