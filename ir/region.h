/* A region is a loop's body or one side of a branch (see ir/control.h). These helpers are shared by
 * the graph's builders, the text form and the passes. */
#ifndef IR_REGION_H
#define IR_REGION_H

#include "ir/control.h"

static inline bool opens_region(const struct node *node)
{
    return node->kind == NODE_IF || node->kind == NODE_ELSE || node->kind == NODE_LOOP;
}

static inline bool closes_region(const struct node *node)
{
    return node->kind == NODE_ELSE || node->kind == NODE_END_IF || node->kind == NODE_REPEAT;
}

/* Creates a control node and gives it its `moment`, but does not append it to the graph. */
struct node *control_create(struct graph *g, enum node_kind kind);
/* A symbol that is known from `definer` on. */
expr graph_add_late_symbol(struct graph *g, const struct node *definer, const char *name,
                           struct size_range range);
/* The range from 0 to `max`, or to SYMBOL_UNBOUNDED if that is less. */
struct size_range range_of_size(struct graph *g, expr typical, int64_t max);
void control_define(struct graph *g, struct node *node, expr symbol, expr size);
/* Returns the new value that `from` moves to. */
struct value *control_add_move(struct graph *g, struct node *node, struct value *from,
                               const struct shape *shape);

/* The simplifier assumes the opener's condition and requirements, and whatever is required next,
 * until region_leave() makes it forget them and all that it has concluded from them. */
void region_enter(struct graph *g, struct node *opener);
void region_leave(struct graph *g);
/* For a pass that rebuilds expressions node by node: assumes the facts that hold after this control
 * node. The caller must have left any region that the node closes. */
void assume_after(struct graph *g, struct node *control);
/* From now on `later` is written as `earlier`, which always has the same size. */
void merge_symbols(struct graph *g, expr later, expr earlier);

/* A region, as a walk through the nodes finds it. */
struct region {
    struct region *outer;      /* NULL for the graph itself */
    const struct node *opener; /* likewise */
    bool has_ended;
};

struct region *region_of_graph(struct arena *arena);
/* The region of the node that comes after `node`, which is in `region`. */
struct region *region_after(struct arena *arena, struct region *region, const struct node *node);

#endif
