/* What the parts of graph_from_text() share. */
#ifndef IR_TEXT_READ_H
#define IR_TEXT_READ_H

#include "ir/control.h"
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

/* %label "name": f32[N, 8] */
struct declaration {
    const char *label;
    const char *name;
    enum dtype type;
    struct shape shape;
};

/* In read_expr.c. The first two return NULL if there is none. */
expr find_symbol(const struct reader *r, const char *name);
struct value *find_value(const struct reader *r, const char *name);
bool resolve_name(struct reader *r, const char *name, expr *e);

bool read_expr(struct reader *r, expr *e);
/* "[a, b]": at most MAX_RANK indices. */
bool read_indices(struct reader *r, expr *indices, int *count);
bool read_value(struct reader *r, struct value **value);
/* Checks that `e` has `type`, which a plain integer takes on. */
bool give_type(struct reader *r, expr *e, enum dtype type);

/* In read.c. */
void bind_name(struct reader *r, const char *name, expr meaning);
void bind_value(struct reader *r, const char *label, struct value *value);
bool read_optional_string(struct reader *r, const char **text);
bool read_typed_expr(struct reader *r, expr *e, enum dtype type);
bool read_declaration(struct reader *r, struct declaration *d);
bool read_size_range(struct reader *r, const char *name, struct size_range *range);
bool read_origins(struct reader *r, struct node *node);
/* name = ..., where `node` is NULL outside a kernel's node. */
bool read_definition(struct reader *r, struct node *node);
bool end_statement(struct scanner *in);

/* What follows the word for its kind. In read_control.c. */
bool read_control(struct reader *r, enum node_kind kind);

#endif
