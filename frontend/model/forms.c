/* Chooses the forms of a model to compile, and lowers each. See frontend/lowering/guesses.h. */
#include "frontend/model/model.h"

#include <string.h>

enum {
    /* Any model gets this many forms, and a small one more, until they have so many nodes. */
    SURE_FORMS = 4,
    MOST_FORMS = 64,
    NODES_FOR_MORE_FORMS = 3000,
    NODES_FOR_RARE_FORMS = 500,
    /* A form may be lowered this often again, in whole or in part, to find its valid guesses. */
    MOST_RETRIES = 48,
    NODES_FOR_RETRIES = 100000,

    /* How unlikely each difference from the usual form makes another. */
    FLIP_DISTANCE = 2,
    GENERAL_DISTANCE = 3,
    RARE_DISTANCE = 16
};

struct candidate {
    struct form_key key;
    const char *name;
    int distance; /* 0 for those that must be made */
    bool is_taken;
};

struct search {
    struct arena *arena;
    struct sources sources;
    struct form_list *forms;
    struct notices *notices;
    struct error refusal; /* of the first form */
    LIST(struct candidate) candidates;
    struct names proposed;
    int graph_count;
    int node_count; /* of those graphs */
    int wasted;     /* nodes of graphs that were refused */
};

static const char *propose(struct search *s, struct form_key key, int distance)
{
    const char *name = form_name(s->arena, &key);
    if (!names_find(&s->proposed, name))
        list_push(s->arena, &s->candidates, ((struct candidate){key, name, distance, false}));
    names_set(s->arena, &s->proposed, name, s);
    return name;
}

static bool is_affordable(const struct search *s, int distance)
{
    if (distance == 0 || s->graph_count == 0)
        return true;
    if (distance >= RARE_DISTANCE && s->node_count > NODES_FOR_RARE_FORMS)
        return false;
    return s->forms->count < MOST_FORMS && s->wasted < NODES_FOR_RETRIES &&
           (s->graph_count < SURE_FORMS || s->node_count < NODES_FOR_MORE_FORMS);
}

static bool take_likeliest(struct search *s, struct candidate *taken)
{
    struct candidate *best = NULL;
    for (int i = 0; i < s->candidates.count; i++) {
        struct candidate *candidate = &s->candidates.items[i];
        if (!candidate->is_taken && (!best || candidate->distance < best->distance))
            best = candidate;
    }
    if (!best || !is_affordable(s, best->distance))
        return false;
    best->is_taken = true;
    *taken = *best;
    return true;
}

static bool has_same_ports(const struct port *a, const struct port *b, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(a[i].name, b[i].name) != 0 || a[i].type != b[i].type)
            return false;
    return true;
}

static bool check_outputs(const struct graph *first, const struct graph *g, struct error *err)
{
    if (!first || (first->outputs.count == g->outputs.count &&
                   has_same_ports(first->outputs.items, g->outputs.items, g->outputs.count)))
        return true;
    return error_set(err, "for such inputs the model has other outputs, as a sequence's length "
                          "differs; compile it for them with `shape` or `dim`");
}

/* A guess that leads to a refusal is flipped, since no valid run has that side. If nothing helps,
 * the first refusal is the one to tell. */
static void lower_form(struct search *s, struct guesses *guesses, struct form *form,
                       struct notices *notices, struct error *err)
{
    do {
        struct graph *g = graph_create(s->arena);
        *notices = (struct notices){0};
        if (lower_sources(g, &s->sources, guesses, notices, err) &&
            check_outputs(first_graph(s->forms), g, err)) {
            form->graph = g;
            form->refusal = NULL;
            return;
        }
        s->wasted += g->nodes.count;
        if (!form->refusal && s->forms->count == 0)
            s->refusal = *err;
        form->refusal = form->refusal ? form->refusal : arena_printf(s->arena, "%s", err->message);
    } while (err->kind != ERROR_UNSUPPORTED && s->wasted < NODES_FOR_RETRIES &&
             retry_guesses(s->arena, guesses, 0, err->message));
}

static void add_guards(struct search *s, const struct guesses *guesses, int distance,
                       struct form *form)
{
    for (int i = 0; i < guesses->made.count; i++) {
        const struct guess *guess = &guesses->made.items[i];
        struct guard guard = {guess->message, NULL};
        struct form_key other;
        if (other_form(s->arena, guesses, i, &other))
            guard.other = propose(
                s, other,
                guess->is_assumption ? GENERAL_DISTANCE
                                     : distance + (guess->is_rare ? RARE_DISTANCE : FLIP_DISTANCE));
        if (guard.message)
            list_push(s->arena, &form->guards, guard);
    }
}

static void add_form(struct search *s, const struct candidate *candidate, struct error *err)
{
    struct guesses guesses = {.key = candidate->key,
                              .asked_for = candidate->key.flips.count,
                              .retries_left = MOST_RETRIES};
    struct form form = {.name = candidate->name};
    struct notices notices;
    lower_form(s, &guesses, &form, &notices, err);
    if (guesses.has_assumed && (form.graph || err->kind != ERROR_UNSUPPORTED))
        propose(s, (struct form_key){.is_general = true}, GENERAL_DISTANCE);
    if (form.graph) {
        add_guards(s, &guesses, candidate->distance, &form);
        for (int i = 0; i < notices.list.count; i++)
            notice_add(s->arena, s->notices, notices.list.items[i].about, "%s",
                       notices.list.items[i].message);
        s->graph_count++;
        s->node_count += form.graph->nodes.count;
    }
    list_push(s->arena, s->forms, form);
}

static bool propose_asked(struct search *s, const struct frontend_options *options,
                          struct error *err)
{
    propose(s, (struct form_key){0}, 0);
    for (int i = 0; i < options->forms.count; i++) {
        struct form_key key;
        if (!parse_form_name(s->arena, options->forms.items[i], &key))
            return error_of_option(err, "form", options->forms.items[i],
                                   "no such form; give the name that a failed run told");
        propose(s, key, 0);
    }
    return true;
}

/* A general form passes the guards of the usual ones too, so it must come after them. */
static void put_general_forms_last(struct arena *arena, struct form_list *forms)
{
    struct form_list sorted = {0};
    for (int is_general = 0; is_general < 2; is_general++) {
        for (int i = 0; i < forms->count; i++) {
            struct form_key key;
            parse_form_name(arena, forms->items[i].name, &key);
            if (key.is_general == is_general)
                list_push(arena, &sorted, forms->items[i]);
        }
    }
    *forms = sorted;
}

bool frontend_load(struct arena *arena, const struct onnx_source *source,
                   const struct frontend_options *options, struct form_list *forms,
                   struct notices *notices, struct error *err)
{
    struct search s = {.arena = arena, .forms = forms, .notices = notices};
    *forms = (struct form_list){0};
    if (!propose_asked(&s, options, err) || !read_sources(arena, source, options, &s.sources, err))
        return false;
    for (struct candidate candidate; take_likeliest(&s, &candidate);)
        add_form(&s, &candidate, err);
    put_general_forms_last(arena, forms);
    *err = s.refusal;
    return s.graph_count > 0;
}
