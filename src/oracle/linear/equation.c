#include "oracle/linear/equation.h"

#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static ob_error *append(ob_subscripts *term, int label) {
  OB_REQUIRE(term->count < OB_MAX_RANK, "a term of its equation has more than %d axes",
             OB_MAX_RANK);
  term->labels[term->count++] = label;
  return NULL;
}

// Ellipses are aligned at their ends, as broadcasting has it.
static ob_error *read_term(const char *text, size_t length, int unnamed, ob_subscripts *out_term) {
  *out_term = (ob_subscripts){0};
  bool has_ellipsis = false;
  for (size_t i = 0; i < length; i++) {
    const char *letter = strchr(letters, text[i]);
    if (letter) {
      OB_TRY(append(out_term, (int)(letter - letters)));
      continue;
    }
    OB_REQUIRE(!has_ellipsis && strncmp(text + i, "...", 3) == 0, "its equation is malformed");
    has_ellipsis = true;
    i += 2;
    for (int k = unnamed; k > 0; k--) OB_TRY(append(out_term, OB_LABELS - k));
  }
  return NULL;
}

static ob_error *match(const ob_subscripts *term, const ob_shape *shape, ob_equation *equation,
                       int *uses) {
  OB_REQUIRE(term->count == shape->rank, "its equation does not fit an operand of rank %d",
             shape->rank);
  for (int axis = 0; axis < term->count; axis++) {
    size_t *known = &equation->lengths[term->labels[axis]], length = (size_t)shape->dims[axis];
    OB_REQUIRE(*known == 1 || length == 1 || *known == length,
               "one subscript stands for axes of %zu and %zu", *known, length);
    if (length != 1) *known = length;
    uses[term->labels[axis]]++;
  }
  return NULL;
}

static ob_error *read_output(const char *text, int *uses, ob_subscripts *out_term) {
  int unnamed = 0;
  while (unnamed < OB_MAX_RANK && uses[OB_LABELS - 1 - unnamed]) unnamed++;
  if (!*text) {
    OB_TRY(read_term("...", 3, unnamed, out_term));
    for (int label = 0; label < OB_LETTERS; label++)
      if (uses[label] == 1) OB_TRY(append(out_term, label));
    return NULL;
  }
  OB_REQUIRE(strncmp(text, "->", 2) == 0, "its equation does not have a term for each operand");
  OB_TRY(read_term(text + 2, strlen(text + 2), unnamed, out_term));
  for (int axis = 0; axis < out_term->count; axis++) {
    OB_REQUIRE(uses[out_term->labels[axis]], "a subscript of its result is new, or repeated");
    uses[out_term->labels[axis]] = 0;
  }
  return NULL;
}

ob_error *ob_equation_of(const ob_call *call, ob_equation *out_equation) {
  const char *given = ob_node_text(call->node, "equation", "");
  char *text = OB_NEW(call->arena, char, strlen(given) + 1);
  for (char *end = text; *given; given++)
    if (*given != ' ') *end++ = *given;
  *out_equation = (ob_equation){OB_NEW(call->arena, ob_subscripts, call->input_count)};
  for (int label = 0; label < OB_LABELS; label++) out_equation->lengths[label] = 1;
  int uses[OB_LABELS] = {0};
  for (size_t i = 0; i < call->input_count; i++) {
    OB_REQUIRE(ob_call_optional(call, i) && (i == 0 || *text++ == ','),
               "its equation does not have a term for each operand");
    const ob_shape *shape = &call->inputs[i].array.shape;
    size_t length = strcspn(text, ",-");
    int unnamed = length <= OB_MAX_RANK + 3 ? shape->rank + 3 - (int)length : 0;
    OB_TRY(read_term(text, length, unnamed, &out_equation->inputs[i]));
    OB_TRY(match(&out_equation->inputs[i], shape, out_equation, uses));
    text += length;
  }
  return read_output(text, uses, &out_equation->output);
}
