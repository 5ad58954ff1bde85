// --labels for a diff: the names of the classes that flip, and each flipped sample's true class.
#pragma once

#include "analysis/comparison.h"

typedef struct ob_classes ob_classes;

// Reads the files before any long work, into the record's arena. Without files it gives NULL.
OB_MUST_USE ob_error *ob_classes_open(const ob_comparison *comparison, ob_classes **out_classes);

void ob_classes_name_flips(const ob_classes *classes, ob_record *record); // accepts NULL classes
