/* A template writes the kernels for one family of nodes, such as GEMMs or row reductions, given a
 * schedule that says how to divide the work. Each template has a folder, and a row in table.c. The
 * planner and the tuner both walk that table, and know of no template in particular. */
#ifndef CODEGEN_TEMPLATES_TEMPLATE_H
#define CODEGEN_TEMPLATES_TEMPLATE_H

#include "codegen/lower/axes.h"
#include "codegen/lower/contraction.h"
#include "codegen/source/steps.h"
#include "codegen/tile/schedule.h"
#include "ir/attention.h"

/* What all the kernels of a plan have in common. */
struct generator {
    struct graph *g;
    const struct target *target;
    const int64_t *largest_sizes; /* of each symbol; they decide the width of indices */
};

/* The points of a map's one inner axis that a work-item takes. Data may decide the first. */
struct walk {
    expr first;
    expr step;
};

/* A node that needs a kernel. Each template that looks at it gets a copy to fill in. */
struct problem {
    struct generator gen;
    struct node *node;
    const struct attention *attention; /* the fused attention that the node ends, or NULL */
    struct walk walk;                  /* only for a map with an inner axis */
    const struct schedule *forced;     /* to use instead of the cost model's, if it fits; or NULL */
    bool is_tuned;                     /* `forced` is known to be fast only at the typical sizes */
    int64_t batch;                     /* that its kernel is chosen for, if not 0; see batches.h */

    const struct kernel_template *kind;
    expr sizes;                     /* the shapes for which this template is to serve */
    const struct problem *fallback; /* the same node in the template that serves the other shapes */

    /* The template's own view of the node. */
    struct contraction *contraction; /* if it sees a matrix product */
    expr tuned_sizes; /* where a tuned schedule is trusted; NULL for the whole typical variant */
    void *view;
};

/* A kernel with dynamic shapes may be compiled with several schedules, of which the run's shapes
 * pick one. */
struct variant {
    const struct problem *problem;
    struct schedule schedule;
    expr applies;
};

struct variants {
    LIST(struct variant) list;
    bool obeys; /* one of them has the forced schedule */
};

struct candidate {
    struct schedule schedule;
    double cost; /* positive; only ratios between the candidates of one node mean anything */
};

struct candidates {
    struct arena *arena;
    LIST(struct candidate) list;
    const char *sizes; /* what the cost model knows of the node, as "m=49 n=512 ..." */
};

/* Only `name`, `match` and `write` are required. The functions are called in this order. */
struct kernel_template {
    const char *name; /* of its schedules; tuning files keep it for good */
    bool is_for_attention;

    /* Returns the shapes at which it can compute the node, and sets up its view of the node. */
    expr (*match)(struct problem *p);
    /* For a template that is only sometimes the faster one. The tuner checks this guess, by trying
     * both this template and those below it. */
    bool (*is_worthwhile)(const struct problem *p);
    /* Packs operands, by adding nodes to the graph, where that is the same for all schedules. */
    void (*prepare)(struct problem *p);

    /* A template without these four has no schedule. */
    bool (*fits)(const struct problem *p, const struct schedule *s);
    /* Calls offer() with each schedule that is worth trying. */
    void (*candidates)(const struct problem *p, struct candidates *out);
    /* Without a cost model, the tuner favours the schedules near the one that `choose` gives. */
    double (*cost)(const struct problem *p, const struct schedule *s);
    /* The best schedule at the typical sizes. */
    struct schedule (*choose)(const struct problem *p);
    /* Replaces `choose` for the planner: calls add_variant() for each range of shapes. */
    void (*choose_variants)(const struct problem *p, struct variants *out);

    /* Packs operands for the one schedule that was chosen, and may complete that schedule. */
    void (*pack)(struct problem *p, struct schedule *s);
    /* Calls add_launch() for each launch, in order. */
    void (*write)(const struct problem *p, const struct schedule *s, struct step_list *out);
};

/* In table.c. Where several can compute a node, the first is preferred. */
extern const struct kernel_template *const templates[];
extern const int template_count;

/* The rest is in template.c. */

/* Returns the shapes at which the template matches. `*copy` gets its view, or NULL if none do. */
expr match_template(const struct kernel_template *kind, const struct problem *asked,
                    struct problem **copy);
/* Adds the variants that compute the node wherever `sizes` holds, and packs their operands. */
void choose_kernels(const struct problem *asked, expr sizes, struct variants *out);
/* The attentions of the graph that some template can compute in one kernel. */
struct attention_list find_fused_attentions(const struct generator *gen);
/* Appends the variant's launches. They have no work-items at the shapes where it does not apply. */
void write_variant(const struct variant *variant, struct step_list *out);

/* For the templates. */
void offer(const struct problem *p, struct schedule s, struct candidates *out);
/* For `candidates`: offers what `choose` gives, with any of its fields doubled or halved. */
void offer_neighbours(const struct problem *p, struct candidates *out);
/* The forced schedule takes the place of `s` where it should. */
void add_variant(const struct problem *p, struct schedule s, expr applies, struct variants *out);
/* A template writes each launch between these two calls. The kernel's name starts with `kind`. */
struct kernel *begin_launch(const struct problem *p, const char *kind);
void add_launch(const struct problem *p, struct kernel *k, struct step_list *out);
/* Sets `p->contraction` if the node is a matrix product with more than one row. */
expr match_matrices(struct problem *p);

#endif
