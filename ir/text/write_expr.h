/* Writes expressions and literals. */
#ifndef IR_TEXT_WRITE_EXPR_H
#define IR_TEXT_WRITE_EXPR_H

#include "base/writer.h"
#include "ir/expr_map.h"
#include "ir/graph.h"

/* A scope is the expressions of one statement. A large subexpression that recurs in a scope is
 * written once, under a name. */
struct printer {
    struct graph *g;
    struct arena *scratch;
    struct writer out;
    int *value_numbers; /* by value id, or -1 until it appears; NULL to write the ids */
    int value_count;
    int *late_numbers; /* likewise by symbol; NULL to write the late ones' names */
    int late_count;
    struct expr_list parts; /* of the scope, each after its arguments */
    struct expr_map names;  /* one more than the number of each part named so far */
    struct expr_map prints; /* a fingerprint of each part's structure, for sorting terms */
    struct expr_list to_name;
    int name_count;
};

void printer_open_scope(struct printer *p, const expr *roots, int count);
/* Writes "t0 = ..." for one of `to_name`, after which it goes by that name. */
void write_definition(struct printer *p, expr part);
void write_expr(struct printer *p, expr e);
/* "[a, b]" */
void write_expr_list(struct printer *p, const expr *items, int count);
/* Without its type. */
void write_scalar(struct printer *p, enum dtype type, union scalar x);
void write_string(struct printer *p, const char *text);
void write_symbol_name(struct printer *p, const char *name);
void write_value_name(struct printer *p, const struct value *value);

#endif
