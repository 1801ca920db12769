/* Shared by the parts of graph_verify(). */
#ifndef IR_VERIFY_VERIFIER_H
#define IR_VERIFY_VERIFIER_H

#include "ir/expr_map.h"
#include "ir/region.h"

struct verifier {
    struct graph *g;
    struct error *err;
    struct arena *scratch;
    struct region *region;
    const struct region **value_homes;  /* by id: where it was defined, or NULL if not yet */
    const struct region **symbol_homes; /* likewise, by number */
    const struct node *node;
    const struct node *last_control;
    const struct node *last_loop;        /* the one that the last REPEAT closed */
    struct expr_map accumulators_needed; /* one more than the last that a part uses */
};

/* In value.c. Each checks that the symbols are in scope. */
bool verify_symbol(struct verifier *v, expr e);
bool verify_size(struct verifier *v, expr size);
bool verify_shape(struct verifier *v, const struct shape *shape);
bool verify_uniform(struct verifier *v, expr e, enum dtype type, const char *what);
bool verify_value(struct verifier *v, const struct value *value);
bool verify_source(struct verifier *v, const struct value *value);
bool verify_new_value(struct verifier *v, const struct value *value, const struct node *producer);
bool verify_alike(struct verifier *v, const struct value *from, const struct value *to,
                  int extra_dims);

/* In node.c and expr.c. Both check `v->node`. */
bool verify_node(struct verifier *v);
bool verify_parts(struct verifier *v);

/* In control.c. */
bool verify_requirements(struct verifier *v, const struct requirement_list *requirements);
/* Also moves on to the region that follows. */
bool verify_control(struct verifier *v);

#endif
