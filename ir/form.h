/* A model is compiled in one or more forms, which are graphs for different runs of it.
 *
 * Ranks are fixed in a graph, and kernels are faster if sizes are known to be equal. Where the
 * model leaves such a thing open, a form makes an assumption, and a guard detects the runs for
 * which that is wrong. Each form is right for every run that passes its requirements, so the
 * runtime takes the first such form. */
#ifndef IR_FORM_H
#define IR_FORM_H

#include "ir/graph.h"

/* A requirement that only this form has, not the model itself. */
struct guard {
    const char *message; /* the requirement's own pointer, which identifies it */
    const char *other;   /* the form for runs that fail it; NULL if an earlier form names that */
};

struct form {
    const char *name;    /* as `form` takes it */
    struct graph *graph; /* NULL if it is refused */
    const char *refusal; /* why it is refused */
    LIST(struct guard) guards;
};

/* Likeliest first. All graphs have ports of the same names and types. */
struct form_list LIST_OF(struct form);

struct form_list only_form(struct graph *g);
/* NULL if there is none of that name. */
const struct form *find_form(const struct form_list *forms, const char *name);
/* Whether a session that was made for one of the graphs could go on with the other. */
bool have_same_interface(const struct graph *a, const struct graph *b);
/* A session keeps one copy of each state, so two optimised graphs must store it alike. */
bool check_same_states(const struct graph *first, const struct graph *g, struct error *err);
/* NULL if all are refused. */
struct graph *first_graph(const struct form_list *forms);

#endif
