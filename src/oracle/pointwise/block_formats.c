// Weights in GGUF's blocks of 32 values: a scale, perhaps an offset, perhaps fifth bits, and codes.
// Attributes: "format", and the result's "shape".
#include <string.h>

#include "oracle/pointwise/elements.h"

enum { BLOCK = 32 };

// Places are in bytes from the block's start; 0 stands for a field that it lacks.
typedef struct block_format {
  const char *name;
  size_t size, offset_at, fifth_bits_at, codes_at; // the codes end the block
  int zero;
  const int8_t *levels; // what the 16 codes stand for, if not themselves less `zero`
} block_format;

static const int8_t uneven_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t doubled_float4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const block_format formats[] = {
    {"gguf:q4_0", 18, 0, 0, 2, 8},
    {"gguf:q4_1", 20, 2, 0, 4},
    {"gguf:q5_0", 22, 0, 2, 6, 16},
    {"gguf:q5_1", 24, 2, 4, 8},
    {"gguf:q8_0", 34, 0, 0, 2},
    {"gguf:q8_1", 36, 0, 0, 4},
    {"gguf:iq4_nl", 18, 0, 0, 2, .levels = uneven_levels},
    {"gguf:mxfp4", 17, 0, 0, 1, .levels = doubled_float4},
};

static float fp16_at(const uint8_t *bytes) {
  return ob_fp16_decode((uint16_t)(bytes[0] | bytes[1] << 8));
}

// The low halves of the codes' bytes come first, then the high ones.
static int level_at(const block_format *format, const uint8_t *block, size_t place) {
  const uint8_t *codes = block + format->codes_at;
  if (format->size - format->codes_at == BLOCK) return codes[place] - (codes[place] & 128) * 2;
  int code = codes[place % (BLOCK / 2)] >> (place < BLOCK / 2 ? 0 : 4) & 15;
  if (format->fifth_bits_at)
    code |= (block[format->fifth_bits_at + place / 8] >> place % 8 & 1) << 4;
  return format->levels ? format->levels[code] : code - format->zero;
}

typedef struct blocks {
  const block_format *format;
  const uint8_t *bytes;
} blocks;

// The arithmetic is defined in float32.
static ob_estimate estimate_value(const void *context, size_t index) {
  const blocks *all = context;
  const block_format *format = all->format;
  const uint8_t *block = all->bytes + index / BLOCK * format->size;
  float scale = format->codes_at == 1 ? ldexpf(1, block[0] - 128) : fp16_at(block);
  float product = scale * (float)level_at(format, block, index % BLOCK);
  float value = format->offset_at ? product + fp16_at(block + format->offset_at) : product;
  return (ob_estimate){value, fabsf(value)};
}

static ob_error *compute_dequantize_blocks(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  blocks all = {NULL, input->data};
  for (size_t i = 0; i < OB_COUNT(formats); i++)
    if (ob_call_says(call, "format", formats[i].name)) all.format = &formats[i];
  if (!all.format)
    return ob_fail(OB_ERROR_UNSUPPORTED, "the block format %s",
                   ob_node_text(call->node, "format", "(none)"));
  const ob_attribute *dims = ob_node_attribute(call->node, "shape");
  OB_REQUIRE(dims && dims->type == OB_ATTRIBUTE_INTEGERS && dims->count > 0 &&
                 dims->count <= OB_MAX_RANK,
             "the shape is missing or too long");
  ob_shape shape = {(int)dims->count};
  memcpy(shape.dims, dims->integers, dims->count * sizeof *shape.dims);
  OB_TRY(ob_shape_check(&shape));
  OB_REQUIRE(input->dtype == OB_UINT8 && shape.dims[shape.rank - 1] % BLOCK == 0 &&
                 ob_array_count(input) == ob_shape_count(&shape) / BLOCK * all.format->size,
             "the bytes are not the blocks of that shape");
  return ob_write_estimates(call, &shape, 1, estimate_value, &all);
}

const ob_op ob_block_formats_ops[] = {
    {"dequantize_blocks", compute_dequantize_blocks, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
