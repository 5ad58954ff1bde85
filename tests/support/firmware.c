// Stands in for firmware: runs NEG and then ABS, and prints the tensors. Compiles as C99 and C++.
// With an argument, NEG is wrong.
#include <opblame_dump.h>
#include <stdio.h>

enum { WIDTH = 25, SAMPLES = 3 };

static void print_line(void *context, const char *line) {
  fprintf((FILE *)context, "%s\n", line);
}

int main(int argc, char **argv) {
  const int dims[] = {1, WIDTH};
  float input[WIDTH], negated[WIDTH], output[WIDTH];
  opblame_dump dump;
  int is_sound = 1;
  (void)argv;
  opblame_dump_begin(&dump, print_line, stdout);
  for (int sample = 0; sample < SAMPLES; sample++) {
    for (int i = 0; i < WIDTH; i++) {
      input[i] = (float)(i - 7 * sample) / 3;
      negated[i] = argc > 1 ? input[i] + 1 : -input[i];
      output[i] = negated[i] > 0 ? negated[i] : 0 - negated[i];
    }
    is_sound &= opblame_dump_tensor(&dump, "serving/x:0 #1;", OPBLAME_FLOAT32, 2, dims, input);
    is_sound &= opblame_dump_tensor_at(&dump, 1, OPBLAME_FLOAT32, 2, dims, negated);
    is_sound &= opblame_dump_tensor(&dump, "y", OPBLAME_FLOAT32, 2, dims, output);
    is_sound &= !opblame_dump_tensor(&dump, "text", 5, 2, dims, output);
    opblame_dump_next_sample(&dump);
  }
  return !is_sound;
}
