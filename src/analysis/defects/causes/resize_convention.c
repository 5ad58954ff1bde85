#include <string.h>

#include "analysis/defects/causes/causes.h"
#include "oracle/fixed_point.h"
#include "oracle/movement/resample.h"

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

// A negative `variant` or `axis` keeps the op's own convention or rounding.
static bool set_names(ob_site *site, const ob_guess *guess) {
  if (guess->variant >= 0)
    ob_site_set_text(site, "coordinate_transformation_mode",
                     ob_resample_coordinate_names[guess->variant]);
  if (guess->axis >= 0)
    ob_site_set_text(site, "nearest_mode", ob_resample_rounding_names[guess->axis]);
  if (guess->operand) ob_site_set_text(site, "scale_source", "sizes");
  return true;
}

// The fewer of the op's options a hypothesis changes, the earlier it comes.
static void propose_named(ob_inquiry *inquiry, const ob_site *site) {
  bool is_nearest = strcmp(ob_node_text(&site->node, "mode", "nearest"), "nearest") == 0;
  const char *const *places = ob_resample_coordinate_names, *const *ways =
                                                                ob_resample_rounding_names;
  for (size_t from_sizes = 0; from_sizes <= 1; from_sizes++)
    for (int place = -1; place < 0 || places[place]; place++)
      for (int way = -1; way < 0 || (is_nearest && ways[way]); way++) {
        const char *rule = place < 0 ? "the stated" : places[place];
        ob_propose(inquiry, (ob_guess){set_names, from_sizes, place, way},
                   "places its pixels by %s coordinates%s%s%s", rule,
                   way < 0 ? "" : ", rounded as ", way < 0 ? "" : ways[way],
                   from_sizes ? ", with a step from the sizes and not the scales" : "");
      }
}

static bool set_sampling(ob_site *site, const ob_guess *guess) {
  ob_site_set_integer(site, "align_corners", guess->variant);
  ob_site_set_text(site, "coordinate_transformation_mode",
                   guess->variant ? "output_half_pixel" : "half_pixel");
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (ob_site_is(site, "resize")) propose_named(inquiry, site);
  for (int corners = 0;
       corners <= 1 && (ob_site_is(site, "grid_sample") || ob_site_is(site, "roi_align"));
       corners++)
    ob_propose(inquiry, (ob_guess){set_sampling, .variant = corners},
               "samples %s the half-pixel shift", corners ? "without" : "with");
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
