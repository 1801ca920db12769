/* What the readers of statements share. */
#ifndef IR_TEXT_READ_H
#define IR_TEXT_READ_H

#include "ir/control.h"
#include "ir/text/read_expr.h"

/* %label "name": f32[N, 8] */
struct declaration {
    const char *label;
    const char *name;
    enum dtype type;
    struct shape shape;
};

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

/* What follows the word for its kind. In ir/text/read_control.c. */
bool read_control(struct reader *r, enum node_kind kind);

#endif
