/* What the writer and the reader of the text form agree on. docs/ir.md describes the form. */
#ifndef IR_TEXT_SYNTAX_H
#define IR_TEXT_SYNTAX_H

#include "ir/graph.h"

enum precedence {
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_UNARY
};

struct infix {
    const char *sign;
    enum expr_op op;
    enum precedence precedence;
    bool swaps;   /* the operands */
    bool negates; /* the result */
};

/* Ends with a NULL sign. No sign comes after another that it starts with. */
extern const struct infix text_infixes[];

const char *text_kind_name(enum node_kind kind);
/* NULL for an operator that cannot accumulate. */
const char *text_accumulator_name(enum expr_op op);
/* The length of the identifier that `text` starts with, or 0. */
size_t text_identifier_length(const char *text);
/* Whether a symbol of this name can be written without quotes. */
bool text_is_plain_name(const char *name);

#endif
