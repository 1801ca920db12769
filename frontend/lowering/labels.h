/* Strings inside a model, and the maps that ZipMap makes.
 *
 * No kernel sees a string. A tensor of strings is an i64 tensor of positions in one list of the
 * model's distinct strings, and its `labels` say so. Moving or comparing positions is then the same
 * as moving or comparing strings, and any other use of them is refused. */
#ifndef FRONTEND_LOWERING_LABELS_H
#define FRONTEND_LOWERING_LABELS_H

#include "frontend/lowering/op.h"

/* A constant with one string for each element. */
struct value *strings_to_constant(struct lowering *lowering, const struct shape *shape,
                                  struct name_list strings);
bool decode_strings(struct lowering *lowering, const Onnx__TensorProto *proto,
                    struct value **constant, struct error *err);

/* Before an operator is lowered: refuses it if it would compute on labelled inputs. Returns the
 * labels that its results get, or NULL. */
const struct labels *check_labels(struct op *op);
/* After it is lowered. */
void label_results(struct op *op, const struct labels *labels);
/* For the results of a graph inside a node, which cannot carry labels out. */
bool check_unlabelled(struct datum *const *results, int count, struct error *err);

#endif
