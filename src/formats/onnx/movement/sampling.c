// Ops that resize images, or sample them at points.
#include <string.h>

#include "formats/onnx/movement/lowerings.h"

static void default_text(ob_lowering *lowering, const char *name, const char *text) {
  ob_lower_set_text(lowering, name, ob_node_text(lowering->node, name, text));
}

// Early opsets say "bilinear" and "bicubic".
static const char *filter_name(ob_lowering *lowering, const char *fallback) {
  const char *name = ob_node_text(lowering->node, "mode", fallback);
  if (strncmp(name, "bi", 2) == 0) name += 2;
  ob_lower_set_text(lowering, "mode", name);
  return name;
}

static ob_link link_scales(ob_lowering *lowering) {
  const ob_attribute *scales = ob_node_attribute(lowering->node, "scales");
  if (!scales || scales->type != OB_ATTRIBUTE_REALS) return ob_link_input(1);
  ob_tensor *tensor = OB_NEW(lowering->arena, ob_tensor, 1);
  ob_shape shape = {1, {(int64_t)scales->count}};
  *tensor = (ob_tensor){"", OB_FLOAT64, shape, shape, .data = scales->reals};
  ob_link link = ob_link_input(OB_ABSENT);
  link.constant = tensor;
  return link;
}

void ob_lower_upsample(ob_lowering *lowering) {
  filter_name(lowering, "nearest");
  ob_lower_set_text(lowering, "coordinate_transformation_mode", "asymmetric");
  ob_lower_set_text(lowering, "nearest_mode", "ceil_when_shrinking");
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(OB_ABSENT), link_scales(lowering));
}

// Defaults are written out, so that a hypothesis finds the options that it can change.
void ob_lower_resize(ob_lowering *lowering) {
  if (lowering->opset < 11) {
    ob_lower_upsample(lowering);
    return;
  }
  const ob_node *node = lowering->node;
  default_text(lowering, "coordinate_transformation_mode", "half_pixel");
  default_text(lowering, "nearest_mode", "round_prefer_floor");
  if (strcmp(filter_name(lowering, "nearest"), "cubic") == 0) {
    ob_lower_set_real(lowering, "cubic_coeff_a", ob_node_real(node, "cubic_coeff_a", -0.75));
    ob_lower_set_integer(lowering, "exclude_outside", ob_node_integer(node, "exclude_outside", 0));
  }
  OB_LOWER_OPERANDS(lowering, ob_link_input(0), ob_link_input(1), ob_link_input(2),
                    ob_link_input(3), ob_link_list(lowering, OB_ABSENT, "axes"));
}

void ob_lower_grid_sample(ob_lowering *lowering) {
  filter_name(lowering, "linear");
  default_text(lowering, "padding_mode", "zeros");
}

void ob_lower_roi_align(ob_lowering *lowering) {
  default_text(lowering, "coordinate_transformation_mode",
               lowering->opset < 16 ? "output_half_pixel" : "half_pixel");
}
