/* What follows every pass, both those that all targets share and those that lower for one. */
#ifndef IR_PASS_H
#define IR_PASS_H

#include "ir/graph.h"

/* Called after each pass, to show progress or the graph. Returning false stops the compilation. */
struct pass_observer {
    bool (*after_pass)(void *context, struct graph *g, const char *pass, struct error *err);
    void *context;
};

/* Verifies the graph, and shows it to the observer unless that is NULL. In ir/verify/graph.c. */
bool finish_pass(struct graph *g, const char *pass, const struct pass_observer *observer,
                 struct error *err);

#endif
