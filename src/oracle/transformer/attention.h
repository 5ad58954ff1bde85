// Scaled dot-product attention and its bound, whatever form the op's operands have.
#pragma once

#include "oracle/transformer/heads.h"

// Added to the scores. Strides are by batch entry, head and query; keys past `length` are hidden.
typedef struct ob_score_bias {
  const double *values; // NULL if there is none
  size_t strides[3], length;
} ob_score_bias;

typedef enum ob_score_stage {
  OB_SCORES_SCALED,
  OB_SCORES_CAPPED,
  OB_SCORES_BIASED,
  OB_SCORES_NORMALISED,
} ob_score_stage;

typedef struct ob_attention {
  ob_heads queries, keys, values; // neighbouring query heads share a head of keys and values
  double scale, softcap;          // 0 for 1 / sqrt(width), and for no cap
  ob_score_bias bias;
  ob_score_bias
      padding; // not 0 for keys that are padding; a query that sees no other is unspecified

  // Per batch entry, or NULL.
  const int64_t *key_ends;    // later keys are hidden
  const int64_t *query_ends;  // later queries are unspecified
  const int64_t *first_query; // its position among the keys, in place of `past_length`
  int64_t past_length;
  int64_t reach_back, reach_ahead; // how far from its own position a query sees; -1 for all

  const double *sinks;                   // NULL, or per head a score whose weight goes nowhere
  const ob_float_format *softmax_format; // NULL, or one that may be shorter than the output's
  bool defines_blind_queries; // one that sees no key gives zeros; otherwise it is unspecified
  bool merges_heads;          // the result has rank 3
  size_t scores_output;       // 0 if there is none
  ob_score_stage scores_stage;

  double terms; // set by ob_attention_check
} ob_attention;

// A bool operand hides the keys where it is false.
OB_MUST_USE ob_error *ob_score_bias_read(const ob_call *call, const ob_operand *operand,
                                         const ob_attention *op, ob_score_bias *out_bias);

// Sets output 0, and the scores if they are asked for.
OB_MUST_USE ob_error *ob_attention_define(ob_call *call, ob_attention *op);

// The stages, for an op that does something between them.

// One query. `scores` and `scales` have an entry per key, and go through the stages in place.
typedef struct ob_query {
  size_t batch, head, position;
  double *scores, *scales; // error scales, for op->terms; from the softmax on, relative ones
} ob_query;

OB_MUST_USE ob_error *ob_attention_check(ob_call *call, ob_attention *op); // and starts output 0
ob_shape ob_attention_scores_shape(const ob_attention *op);
ob_query ob_query_at(const ob_attention *op, size_t row, double *scores, double *scales);
void ob_query_score(const ob_attention *op, const ob_query *query);
// Returns the highest score.
double ob_query_softmax(const ob_attention *op, const ob_query *query);
// Returns where in the result its row starts.
size_t ob_query_mix(const ob_attention *op, const ob_query *query, bool wants_bounds,
                    ob_result *result);
