/* The template for nodes whose points depend on their order: scans, sorts, scatters and filters. It
 * sees a node as independent rows of one length, and may take several launches. */
#ifndef CODEGEN_TEMPLATES_ORDERED_ORDERED_H
#define CODEGEN_TEMPLATES_ORDERED_ORDERED_H

#include "codegen/templates/common.h"

enum {
    ORDERED_GROUP = 64, /* the wished size */
    WIDEST_STRIP = 1024
};

struct ordered {
    const struct problem *problem;
    struct graph *g;
    struct step_list *steps;
    expr applies; /* the shapes at which its launches run */
    const struct node *node;
    struct axis_list outer;
    struct axis_list inner;
    expr rows;   /* the points of the outer axes */
    expr length; /* those of the inner axes, or a filter's candidates; it fits an `int` */
};

/* Appends the launches of `o->node`, given the fields up to that one. Tensors that pass between the
 * launches are values with no producer, which several may write. */
void write_ordered(struct ordered *o);
void write_scan(const struct ordered *o);
void write_sort(const struct ordered *o);
void write_scatter(const struct ordered *o);
void write_filter(const struct ordered *o);

/* Finishes the kernel and appends it, to run where `runs` holds too. */
void ordered_finish(const struct ordered *o, struct kernel *k, expr runs);
/* The same with fewer work-items than the kernel was written for. */
void ordered_finish_with(const struct ordered *o, struct kernel *k, expr items, expr runs);

struct task {
    expr row;
    expr part;
};

/* Starts a kernel with one work-item for each part of each row. Neighbouring work-items share a
 * row, or if `across_rows` a part. */
struct task ordered_tasks(const struct ordered *o, struct kernel *k, expr parts, bool across_rows);
/* Declares `first` and `end`, for that part of a row. */
void ordered_span(const struct ordered *o, struct kernel *k, expr part, expr part_length);

/* Where neighbouring rows lie side by side in memory, a CPU's work-item takes a strip of them. It
 * crosses the strip at each place, and so walks memory in order. Elsewhere a strip is one row. */
struct strip {
    expr axis; /* the outer one that it lies along, or NULL */
    struct task task;
};

expr count_strips(const struct ordered *o);
/* As ordered_tasks(), across the strips. */
struct strip strip_tasks(const struct ordered *o, struct kernel *k, expr parts);
/* Opens the loop across the strip, if it needs one, in which `across` counts from 0. Returns the
 * row. */
expr cross_strip(const struct ordered *o, struct kernel *k, const struct strip *strip);

/* Opens a loop from `first` up to `end`, which are C text, along a row. */
expr ordered_loop(const struct ordered *o, struct kernel *k, const char *name, const char *first,
                  const char *end);
/* The node's limit, held to between 0 and the length, which also stands for none. */
expr ordered_limit(const struct ordered *o);
/* An expression of the node in a row, and at a place along it. */
expr ordered_at(const struct ordered *o, expr e, expr row, expr place);
void ordered_store(const struct ordered *o, struct kernel *k, expr row, expr place,
                   const expr *results);

/* Tensors that hold something for each row, between launches. */
struct value *scratch_create(struct graph *g, enum dtype type, expr rows, expr length);
expr scratch_load(struct graph *g, struct value *scratch, expr row, expr place);
void scratch_store(struct kernel *k, struct graph *g, struct value *scratch, expr row, expr place,
                   expr element);
/* An element that is a place along the row, as a variable. */
expr scratch_place(const struct ordered *o, struct kernel *k, struct value *scratch, expr row,
                   expr place);

#endif
