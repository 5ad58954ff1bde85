#include "analysis/defects/causes/causes.h"
#include "oracle/fixed_point.h"

enum { ASYMMETRIC, HALF_PIXEL, ALIGN_CORNERS, HALF_PIXEL_UNSHIFTED, CONVENTION_COUNT };
enum { DOWN, HALF_UP, HALF_DOWN, HALF_EVEN, UP, ROUNDING_COUNT };

static const char *const conventions[] = {"asymmetric", "half-pixel", "align-corners",
                                          "TensorFlow's half-pixel"};
static const char *const roundings[] = {"down", "to nearest, ties up", "to nearest, ties down",
                                        "to nearest, ties to even", "up"};

static bool set_convention(ob_site *site, const ob_guess *guess) {
  ob_site_set_integer(site, "half_pixel_centers", (guess->variant & HALF_PIXEL) != 0);
  ob_site_set_integer(site, "align_corners", (guess->variant & ALIGN_CORNERS) != 0);
  return true;
}

// `format` is that in which the step and the position are formed.
static double position_of(int convention, double index, double size, double count,
                          const ob_float_format *format) {
  double ends = convention == ALIGN_CORNERS && count > 1;
  double centre =
      index + (convention == HALF_PIXEL || convention == HALF_PIXEL_UNSHIFTED ? 0.5 : 0);
  double position =
      format
          ? ob_float_round(format, centre * ob_float_round(format, (size - ends) / (count - ends)))
          : centre * (size - ends) / (count - ends);
  return position - (convention == HALF_PIXEL ? 0.5 : 0);
}

static double round_position(int rounding, double position) {
  switch (rounding) {
    case DOWN: return floor(position);
    case HALF_UP: return floor(position + 0.5);
    case HALF_DOWN: return ceil(position - 0.5);
    case HALF_EVEN: return rint(position);
    default: return ceil(position);
  }
}

static bool pick_pixels(ob_site *site, const ob_guess *guess) {
  ob_remap map = ob_remap_identity(&site->inputs[0].array.shape);
  for (int axis = 1; axis <= 2; axis++) {
    ob_axis_map *along = &map.axes[axis];
    along->count = site->shape.dims[axis];
    int64_t *positions = OB_NEW(site->arena, int64_t, (size_t)along->count);
    for (int64_t i = 0; i < along->count; i++) {
      double position = position_of(guess->variant, (double)i, (double)along->size,
                                    (double)along->count, guess->data);
      positions[i] = ob_clamp(ob_whole(round_position(guess->axis, position)), 0, along->size - 1);
    }
    along->positions = positions;
  }
  ob_site_move_operand(site, 0, &map, 0);
  ob_site_become_copy(site);
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  bool is_nearest = ob_site_is(site, "resize_nearest_neighbor");
  if (!is_nearest && !ob_site_is(site, "resize_bilinear")) return;
  for (int convention = 0; convention < CONVENTION_COUNT; convention++)
    ob_propose(inquiry, (ob_guess){set_convention, .variant = convention},
               "places its pixels by the %s rule",
               convention <= ALIGN_CORNERS ? conventions[convention]
                                           : "half-pixel and align-corners");
  const ob_float_format *formats[] = {NULL, &ob_fp32, &ob_fp64};
  for (size_t f = 0; is_nearest && f < OB_COUNT(formats); f++)
    for (int convention = 0; convention < CONVENTION_COUNT; convention++)
      for (int rounding = 0; rounding < ROUNDING_COUNT; rounding++)
        ob_propose(inquiry,
                   (ob_guess){pick_pixels, .variant = convention, rounding, .data = formats[f]},
                   "places its pixels by the %s rule and rounds %s", conventions[convention],
                   roundings[rounding]);
}

const ob_defect ob_defect_resize_convention = {
    {"resize-convention", "train and export the model with the backend's convention" OB_OR_KEEP_OFF,
     "A resize maps output pixels to input pixels by another rule than the model's.",
     "The op reproduces the output with the align-corners, half-pixel or asymmetric rule, and for "
     "nearest neighbours with one way of rounding."},
    propose};
