/* Writes tensors as lines of text that `opblame diff MODEL --on dump:LOG` reads.
 * C99 or C++; no heap, no C library, no global state. Copy this file into your project.
 * docs/traces.md has examples, and describes the lines. The fields of opblame_dump, and names with
 * `private`, may change; the rest stays.
 *
 *   opblame_dump dump;
 *   opblame_dump_begin(&dump, print_line, NULL);
 *   for each input:
 *     opblame_dump_tensor(&dump, "input", OPBLAME_INT8, 4, dims, data);   before the run
 *     opblame_dump_tensor_at(&dump, 31, OPBLAME_INT8, 2, dims, data);     as many as you have
 *     opblame_dump_next_sample(&dump);
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef OPBLAME_DUMP_H
#define OPBLAME_DUMP_H

#include <stddef.h>
#include <stdint.h>

/* The values are TfLiteType's, so one of those can be passed as it is. */
enum {
  OPBLAME_FLOAT32 = 1,
  OPBLAME_INT32 = 2,
  OPBLAME_UINT8 = 3,
  OPBLAME_INT64 = 4,
  OPBLAME_BOOL = 6,
  OPBLAME_INT16 = 7,
  OPBLAME_INT8 = 9,
  OPBLAME_FLOAT16 = 10,
  OPBLAME_FLOAT64 = 11,
  OPBLAME_UINT64 = 13,
  OPBLAME_UINT32 = 16,
  OPBLAME_UINT16 = 17
};

enum { OPBLAME_MAX_RANK = 8 };
enum { OPBLAME_PRIVATE_LINE_BYTES = 48, OPBLAME_PRIVATE_LINE_SIZE = 160 };

/* Gets one line, which ends with a NUL and has no line end. It may add anything around it. */
typedef void opblame_write(void *context, const char *line);

/* One for a whole log; not for two threads at once. */
typedef struct opblame_dump {
  opblame_write *write;
  void *context;
  uint32_t line_number, sample;
  size_t length, held;
  unsigned char bytes[OPBLAME_PRIVATE_LINE_BYTES];
  char line[OPBLAME_PRIVATE_LINE_SIZE];
} opblame_dump;

/* CRC-32, as in zlib. */
static inline uint32_t opblame_private_checksum(const char *text, size_t length) {
  uint32_t crc = 0xFFFFFFFFu;
  for (size_t i = 0; i < length; i++) {
    crc ^= (unsigned char)text[i];
    for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
  }
  return ~crc;
}

/* NumPy's name for a type, or NULL; and the size of one value. */
static inline const char *opblame_private_type_name(int type, size_t *out_size) {
  static const struct {
    unsigned char type, size;
    char name[8];
  } types[] = {
      {OPBLAME_FLOAT32, 4, "float32"}, {OPBLAME_INT32, 4, "int32"},
      {OPBLAME_UINT8, 1, "uint8"},     {OPBLAME_INT64, 8, "int64"},
      {OPBLAME_BOOL, 1, "bool"},       {OPBLAME_INT16, 2, "int16"},
      {OPBLAME_INT8, 1, "int8"},       {OPBLAME_FLOAT16, 2, "float16"},
      {OPBLAME_FLOAT64, 8, "float64"}, {OPBLAME_UINT64, 8, "uint64"},
      {OPBLAME_UINT32, 4, "uint32"},   {OPBLAME_UINT16, 2, "uint16"},
  };
  for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
    if (types[i].type != type) continue;
    *out_size = types[i].size;
    return types[i].name;
  }
  return NULL;
}

static inline void opblame_private_put_text(opblame_dump *dump, const char *text) {
  while (*text) dump->line[dump->length++] = *text++;
}

/* The digits end where `end` points, and there is room for ten before it. */
static inline char *opblame_private_digits(char *end, uint32_t number) {
  do *--end = (char)('0' + number % 10);
  while ((number /= 10) != 0);
  return end;
}

static inline void opblame_private_put_number(opblame_dump *dump, uint32_t number) {
  char text[11] = {0};
  opblame_private_put_text(dump, opblame_private_digits(text + 10, number));
  opblame_private_put_text(dump, " ");
}

static inline void opblame_private_start_line(opblame_dump *dump, const char *kind) {
  dump->length = 0;
  opblame_private_put_text(dump, "#OB1 ");
  opblame_private_put_number(dump, dump->line_number++);
  opblame_private_put_text(dump, kind);
}

static inline void opblame_private_send_line(opblame_dump *dump) {
  uint32_t crc = opblame_private_checksum(dump->line, dump->length);
  for (int shift = 28; shift >= 0; shift -= 4)
    dump->line[dump->length++] = "0123456789abcdef"[(crc >> shift) & 15u];
  opblame_private_put_text(dump, ";");
  dump->line[dump->length] = 0;
  dump->write(dump->context, dump->line);
}

static inline void opblame_private_flush(opblame_dump *dump) {
  const char *base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
  if (!dump->held) return;
  opblame_private_start_line(dump, "D ");
  for (size_t at = 0; at < dump->held; at += 3) {
    uint32_t bits = 0;
    for (size_t i = at; i < at + 3; i++) bits = bits << 8 | (i < dump->held ? dump->bytes[i] : 0u);
    for (size_t i = 0; i < 4; i++)
      dump->line[dump->length++] = base64[at + i <= dump->held ? (bits >> (18 - 6 * i)) & 63u : 64];
  }
  opblame_private_put_text(dump, " ");
  dump->held = 0;
  opblame_private_send_line(dump);
}

static inline void opblame_private_put_byte(opblame_dump *dump, unsigned char byte) {
  dump->bytes[dump->held++] = byte;
  if (dump->held == OPBLAME_PRIVATE_LINE_BYTES) opblame_private_flush(dump);
}

static inline void opblame_dump_begin(opblame_dump *dump, opblame_write *write, void *context) {
  dump->write = write;
  dump->context = context;
  dump->line_number = dump->sample = 0;
  dump->length = dump->held = 0;
}

/* Call it between the tensors of one run and those of the next. */
static inline void opblame_dump_next_sample(opblame_dump *dump) {
  dump->sample++;
}

/* Writes a tensor under its name in the model. `data` is dense and row-major, as stored.
 * Returns 0 and writes nothing if the type, the shape or a pointer is not valid; else 1. */
static inline int opblame_dump_tensor(opblame_dump *dump, const char *name, int type, int rank,
                                      const int *dims, const void *data) {
  const uint16_t one = 1;
  const unsigned char *bytes = (const unsigned char *)data;
  size_t size = 0, count = 1, name_length = 0;
  const char *type_name = opblame_private_type_name(type, &size);
  if (!type_name || !name || !*name || rank < 0 || rank > OPBLAME_MAX_RANK || (rank && !dims))
    return 0;
  for (int axis = 0; axis < rank; axis++) {
    if (dims[axis] < 0) return 0;
    count *= (size_t)dims[axis];
  }
  if (count && !bytes) return 0;
  while (name[name_length]) name_length++;

  opblame_private_start_line(dump, "T ");
  opblame_private_put_number(dump, dump->sample);
  opblame_private_put_number(dump, (uint32_t)name_length);
  opblame_private_put_text(dump, type_name);
  opblame_private_put_text(dump, " ");
  for (int axis = 0; axis < rank; axis++) opblame_private_put_number(dump, (uint32_t)dims[axis]);
  opblame_private_send_line(dump);

  size_t flip = *(const unsigned char *)&one ? 0 : size - 1; /* to little-endian */
  for (size_t i = 0; i < name_length; i++) opblame_private_put_byte(dump, (unsigned char)name[i]);
  for (size_t i = 0; i < count * size; i++) opblame_private_put_byte(dump, bytes[i ^ flip]);
  opblame_private_flush(dump);
  return 1;
}

/* The same by the tensor's index in a TFLite model, for runtimes that keep no names. */
static inline int opblame_dump_tensor_at(opblame_dump *dump, int index, int type, int rank,
                                         const int *dims, const void *data) {
  char text[12] = {0};
  if (index < 0) return 0;
  char *name = opblame_private_digits(text + 11, (uint32_t)index);
  *--name = 't';
  return opblame_dump_tensor(dump, name, type, rank, dims, data);
}

#endif
