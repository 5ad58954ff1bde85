#include "analysis/quant/causes.h"

const ob_cause ob_loss_causes[OB_LOSS_COUNT] = {
    {"clipping",
     "calibrate on more data, preprocessed as in use, and with less aggressive percentiles",
     "Real values leave the range that a tensor was calibrated to, and are cut off.",
     "The oracle widens the range to the values that it saw, and the outputs gain."},
    {"range-collapse",
     "narrow the range, split or equalise the channels, or keep the tensor in 16 bits",
     "One scale is too coarse for a tensor, or for some of its channels or slices, which are left "
     "with few levels.",
     "The oracle narrows the range, or gives the tensor 8 more bits, and the outputs gain."},
    {"weight-quantization",
     "quantise these weights per channel with 8 bits, or keep the layer in float",
     "Rounding the weights loses most, typically because very different channels share a scale.",
     "The oracle gives each channel its own scale, or takes the float weights, and the outputs "
     "gain."},
    {"float-island",
     "quantise these ops too, or replace them by ops that have an integer form; until then, check "
     "them on the device with opblame diff",
     "Part of an integer model is still float. An integer accelerator leaves it to the CPU, and "
     "others may run it in fp16.",
     "It is read from the graph. What a device does with it is not tried, so it is only likely."},
};
