// Ops that the oracle lacks, and whose results don't have their first input's type. Later ops need
// those types to be judged, and a runtime refuses to expose a tensor under a wrong one.
#include "formats/onnx/lower.h"

static void lower_fixed(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 0, *(const ob_dtype *)lowering->data);
}

static void lower_random(ob_lowering *lowering) {
  lower_fixed(lowering);
  ob_lower_typed(lowering);
}

static void lower_string_split(ob_lowering *lowering) {
  ob_lower_set_type(lowering, 1, OB_INT64);
}

static void set_sequence(ob_lowering *lowering, ob_dtype element_type) {
  ob_lower_set_type(lowering, 0, OB_OPAQUE);
  if (lowering->node->output_count)
    lowering->element_types[lowering->node->outputs[0]] = element_type;
}

static void lower_empty_sequence(ob_lowering *lowering) {
  set_sequence(lowering,
               ob_onnx_dtype(ob_node_integer(lowering->node, "dtype", OB_ONNX_FLOAT), NULL));
}

// The row's data is the position of an input that becomes an element.
static void lower_new_sequence(ob_lowering *lowering) {
  const ob_tensor *element = ob_lower_input(lowering, *(const int *)lowering->data);
  set_sequence(lowering, element ? element->dtype : OB_OPAQUE);
}

static void lower_shorter_sequence(ob_lowering *lowering) {
  set_sequence(lowering, ob_lower_element_type(lowering, 0));
}

static void lower_element(ob_lowering *lowering) {
  ob_dtype dtype = ob_lower_element_type(lowering, 0);
  if (dtype != OB_OPAQUE) ob_lower_set_type(lowering, 0, dtype);
}

static void lower_classifier(ob_lowering *lowering) {
  const ob_attribute *names = ob_node_attribute(lowering->node, "classlabels_strings");
  ob_lower_set_type(lowering, 0, names && names->count ? OB_OPAQUE : OB_INT64);
  ob_lower_set_type(lowering, 1, OB_FLOAT32);
}

// Strings become numbers, and numbers strings.
static void lower_category_mapper(ob_lowering *lowering) {
  const ob_tensor *input = ob_lower_input(lowering, 0);
  ob_lower_set_type(lowering, 0, input && input->dtype == OB_OPAQUE ? OB_INT64 : OB_OPAQUE);
}

static void lower_label_encoder(ob_lowering *lowering) {
  const ob_node *node = lowering->node;
  const ob_attribute *values = ob_node_attribute(node, "values_tensor");
  if (lowering->opset < 2)
    lower_category_mapper(lowering);
  else if (values && values->type == OB_ATTRIBUTE_TENSOR)
    ob_lower_set_type(lowering, 0, values->tensor->dtype);
  else if (ob_node_attribute(node, "values_floats"))
    ob_lower_set_type(lowering, 0, OB_FLOAT32);
  else
    ob_lower_set_type(lowering, 0, ob_node_attribute(node, "values_int64s") ? OB_INT64 : OB_OPAQUE);
}

#define ML "ai.onnx.ml:"
#define TYPE(name) (&(const ob_dtype){OB_##name})

const ob_onnx_op ob_onnx_uncomputed_ops[] = {
    {"RandomNormal", "", lower_random, TYPE(FLOAT32)},
    {"RandomUniform", "", lower_random, TYPE(FLOAT32)},
    {"Multinomial", "", lower_random, TYPE(INT32)},
    {"RandomNormalLike", "", ob_lower_typed},
    {"RandomUniformLike", "", ob_lower_typed},
    {"Bernoulli", "", ob_lower_typed},

    {"SequenceEmpty", "", lower_empty_sequence},
    {"SequenceConstruct", "", lower_new_sequence, &(const int){0}},
    {"SplitToSequence", "", lower_new_sequence, &(const int){0}},
    {"SequenceInsert", "", lower_new_sequence, &(const int){1}},
    {"SequenceErase", "", lower_shorter_sequence},
    {"SequenceAt", "", lower_element},
    {"ConcatFromSequence", "", lower_element},
    {"SequenceLength", "", lower_fixed, TYPE(INT64)},
    {"Optional", "", lower_fixed, TYPE(OPAQUE)},
    {"OptionalHasElement", "", lower_fixed, TYPE(BOOL)},

    {"RegexFullMatch", "", lower_fixed, TYPE(BOOL)},
    {"TfIdfVectorizer", "", lower_fixed, TYPE(FLOAT32)},
    {"ImageDecoder", "", lower_fixed, TYPE(UINT8)},
    {"StringSplit", "", lower_string_split},

    {ML "LinearClassifier", "", lower_classifier},
    {ML "SVMClassifier", "", lower_classifier},
    {ML "TreeEnsembleClassifier", "", lower_classifier},
    {ML "LinearRegressor", "", lower_fixed, TYPE(FLOAT32)},
    {ML "SVMRegressor", "", lower_fixed, TYPE(FLOAT32)},
    {ML "TreeEnsembleRegressor", "", lower_fixed, TYPE(FLOAT32)},
    {ML "FeatureVectorizer", "", lower_fixed, TYPE(FLOAT32)},
    {ML "Normalizer", "", lower_fixed, TYPE(FLOAT32)},
    {ML "OneHotEncoder", "", lower_fixed, TYPE(FLOAT32)},
    {ML "Scaler", "", lower_fixed, TYPE(FLOAT32)},
    {ML "CategoryMapper", "", lower_category_mapper},
    {ML "LabelEncoder", "", lower_label_encoder},
    {ML "ZipMap", "", lower_fixed, TYPE(OPAQUE)},
    {0},
};
