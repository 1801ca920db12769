/* Reads expressions. They are checked before they are built, and simplify as usual. */
#ifndef IR_TEXT_READ_EXPR_H
#define IR_TEXT_READ_EXPR_H

#include "ir/graph.h"
#include "ir/text/scan.h"

struct named_expr {
    const char *name;
    expr meaning;
};

struct named_value {
    const char *name;
    struct value *value;
};

struct reader {
    struct graph *g;
    struct scanner in;
    LIST(struct named_expr) names; /* a later one hides an earlier one, or a symbol */
    LIST(struct named_value) values;
    LIST(struct node *) open; /* an IF or LOOP, or the END_IF or END_LOOP that is due */
    int depth;
};

/* Both return NULL if there is none. */
expr find_symbol(const struct reader *r, const char *name);
struct value *find_value(const struct reader *r, const char *name);
bool resolve_name(struct reader *r, const char *name, expr *e);

bool read_expr(struct reader *r, expr *e);
/* "[a, b]": at most MAX_RANK indices. */
bool read_indices(struct reader *r, expr *indices, int *count);
bool read_value(struct reader *r, struct value **value);
/* Checks that `e` has `type`, which a plain integer takes on. */
bool give_type(struct reader *r, expr *e, enum dtype type);

#endif
