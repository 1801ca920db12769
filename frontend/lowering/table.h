/* The operators that clonx can lower. Each file in ops/ holds one family's rows. */
#ifndef FRONTEND_LOWERING_TABLE_H
#define FRONTEND_LOWERING_TABLE_H

#include "frontend/lowering/lowering.h"

struct op;

/* Sets of element types. */
enum {
    BOOLS = 1 << TYPE_BOOL,
    SIGNED = 1 << TYPE_I8 | 1 << TYPE_I16 | 1 << TYPE_I32 | 1 << TYPE_I64,
    UNSIGNED = 1 << TYPE_U8 | 1 << TYPE_U16 | 1 << TYPE_U32 | 1 << TYPE_U64,
    FLOATS = 1 << TYPE_F16 | 1 << TYPE_BF16 | 1 << TYPE_F32 | 1 << TYPE_F64,
    INTEGERS = SIGNED | UNSIGNED,
    NUMBERS = INTEGERS | FLOATS,
    /* These are only stored, moved and converted. */
    FLOAT8S = 1 << TYPE_F8E4M3FN | 1 << TYPE_F8E4M3FNUZ | 1 << TYPE_F8E5M2 | 1 << TYPE_F8E5M2FNUZ,
    SMALL_INTEGERS = 1 << TYPE_I4 | 1 << TYPE_U4 | 1 << TYPE_I2 | 1 << TYPE_U2,
    SMALL_FLOATS = 1 << TYPE_F6E2M3 | 1 << TYPE_F6E3M2 | 1 << TYPE_F4E2M1,
    ANY_TYPE = NUMBERS | BOOLS | FLOAT8S | SMALL_INTEGERS | SMALL_FLOATS | 1 << TYPE_F8E8M0
};

enum {
    VARIADIC = INT32_MAX,
    /* In place of a row's types: its inputs may be sequences and optionals, or omitted. */
    ANY_DATUM = 0
};

struct op_row {
    const char *name; /* with its domain in front, unless that is the default */
    int since;        /* the row holds from this opset until a later row takes over */
    int min_inputs;
    int max_inputs;
    unsigned types; /* of the first input */
    /* Returns the first output; op_set_output() gives the others. NULL if that gave all. */
    struct value *(*lower)(struct graph *g, struct op *op);
    int variant; /* tells apart the rows that share a function */
};

/* A family is an array of rows that ends with {0}. */
#define FAMILY(name) extern const struct op_row name[];
#include "frontend/lowering/families.h"
#undef FAMILY

/* NULL past the last. */
const struct op_row *op_family_at(int index);
/* NULL if the operator is not supported at this opset. */
const struct op_row *find_row(const char *name, int64_t opset);
/* The same for a node's operator. */
const struct op_row *find_operator(struct opsets opsets, const Onnx__NodeProto *node);
/* Why an operator will never have a row, after a comma; else "". */
const char *explain_unsupported(const char *name);

#endif
