// Copies all that a FlatBuffer's root leads to, and so leaves behind what nothing refers to.
#pragma once

#include "formats/patchwork.h"
#include "formats/tflite/flat_writer.h"

// `contents` are those of `source`. What it has borrowed, the copy borrows from the same lender.
// `out_copy` stays empty if there is a field that the layouts don't know, or that can't be read.
void ob_flat_copy(ob_bytes contents, const ob_patchwork *source, const ob_flat_layout *root,
                  ob_patchwork *out_copy);
