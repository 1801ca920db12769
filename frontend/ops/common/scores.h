/* What ai.onnx.ml's models share: rows of features in, and scores and class labels out.
 *
 * ONNX says little about models with one score or two classes. These follow ONNX Runtime, against
 * which the exporters are written. */
#ifndef FRONTEND_OPS_COMMON_SCORES_H
#define FRONTEND_OPS_COMMON_SCORES_H

#include "frontend/ops/common/tables.h"

/* In the order of TreeEnsemble's numbers. */
enum transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT
};

/* An input as [row, feature]; a vector is one row. */
struct value *input_rows(struct op *op, int i, enum dtype type);
/* rows * transpose(matrix) + offsets; `offsets` may be NULL. */
struct value *weigh_rows(struct op *op, struct value *rows, struct value *matrix,
                         struct value *offsets);

/* From the string in attribute 'post_transform'. */
enum transform read_transform(struct op *op);
/* Scores are [row, class or target]. */
struct value *apply_transform(struct op *op, struct value *scores, enum transform transform);
/* Applies the node's own transform. Only the probit changes a single score. */
struct value *finish_scores(struct op *op, struct value *scores);
/* Finishes the scores of two classes. Column 0 has the second's; the first's is `total` minus
 * it. */
struct value *finish_pair(struct op *op, struct value *scores, double total);

/* The classes' probabilities, [row, class], from the chance that each beats each other, [row,
 * class, rival]. That is 0 for a class against itself. The number of classes is a constant. */
struct value *couple_chances(struct op *op, struct value *chances);

/* From attribute 'classlabels_strings', or else from the integers in `name`. Never empty. */
struct value *read_classes(struct op *op, const char *name);
/* For each row, the first column with the highest score. */
struct value *best_columns(struct op *op, struct value *scores);
/* For each row, 1 if its score in `column` is above the threshold, and else 0. */
struct value *scores_above(struct op *op, struct value *scores, int column, double threshold);
/* The classes at these positions. */
struct value *name_classes(struct op *op, struct value *classes, struct value *positions);

#endif
