/* Walks the table of templates to choose a node's kernels. */
#include "codegen/templates/template.h"

#include "codegen/templates/batches.h"
#include "codegen/templates/repeats.h"

static bool is_forced(const struct problem *p)
{
    return p->forced && strcmp(p->forced->kind, p->kind->name) == 0;
}

expr match_template(const struct kernel_template *kind, const struct problem *asked,
                    struct problem **copy)
{
    struct graph *g = asked->gen.g;
    struct problem p = *asked;
    p.kind = kind;
    const bool applies = kind->is_for_attention == (p.attention != NULL);
    expr sizes = applies ? kind->match(&p) : expr_bool(g, false);
    *copy = expr_is(sizes, 0) ? NULL : arena_copy(g->arena, &p, sizeof p);
    return sizes;
}

expr match_matrices(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction c;
    const bool matches = view_as_matrices(g, p->node, p->gen.target, &c);
    p->contraction = matches ? arena_copy(g->arena, &c, sizeof c) : NULL;
    return expr_bool(g, matches);
}

void offer(const struct problem *p, struct schedule s, struct candidates *out)
{
    if (p->kind->fits(p, &s))
        list_push(out->arena, &out->list, ((struct candidate){s, 0}));
}

void offer_neighbours(const struct problem *p, struct candidates *out)
{
    const struct schedule centre = p->kind->choose(p);
    for (struct schedule s = centre; next_neighbour(&centre, &s);)
        offer(p, s, out);
    offer(p, centre, out);
}

static void add_or_widen(const struct problem *p, const struct schedule *s, expr applies,
                         struct variants *out)
{
    for (int i = 0; i < out->list.count; i++) {
        struct variant *v = &out->list.items[i];
        if (v->problem->kind == p->kind && v->problem->node == p->node &&
            v->problem->attention == p->attention && schedule_equal(&v->schedule, s)) {
            v->applies = expr_or(p->gen.g, v->applies, applies);
            return;
        }
    }
    if (!expr_is(applies, 0))
        list_push(p->gen.g->arena, &out->list, ((struct variant){p, *s, applies}));
}

/* The part of a variant's shapes that the forced schedule takes over. */
static expr forced_sizes(const struct problem *p, expr applies)
{
    struct graph *g = p->gen.g;
    if (!is_forced(p) || !p->kind->fits || !p->kind->fits(p, p->forced))
        return expr_bool(g, false);
    if (p->is_tuned && p->tuned_sizes)
        return p->tuned_sizes;
    return expr_bool(g, !p->is_tuned || typical_size(g, applies));
}

void add_variant(const struct problem *p, struct schedule s, expr applies, struct variants *out)
{
    struct graph *g = p->gen.g;
    applies = expr_and(g, applies, p->sizes);
    expr forced = forced_sizes(p, applies);
    add_or_widen(p, &s, expr_and(g, applies, expr_not(g, forced)), out);
    if (expr_is(forced, 0))
        return;
    add_or_widen(p, p->forced, expr_and(g, applies, forced), out);
    out->obeys = true;
}

static void schedule_and_pack(struct problem *p, struct variants *out)
{
    const struct kernel_template *kind = p->kind;
    const int count = out->list.count;
    const int64_t last_batch = suppose_batch(p->gen.g, p->batch);
    if (kind->prepare)
        kind->prepare(p);
    if (kind->choose_variants)
        kind->choose_variants(p, out);
    else
        add_variant(p, kind->choose ? kind->choose(p) : (struct schedule){0}, p->sizes, out);
    if (kind->pack && out->list.count > count && (out->obeys || !is_forced(p)))
        kind->pack(p, &out->list.items[count].schedule);
    suppose_batch(p->gen.g, last_batch);
}

/* A forced schedule overrules the templates' guesses. */
static bool is_wanted(const struct problem *p)
{
    return !p->kind->is_worthwhile || (p->forced ? is_forced(p) : p->kind->is_worthwhile(p));
}

static bool reads_result(const struct problem *p, const struct node *helper)
{
    return p->contraction &&
           (p->contraction == p->fallback->contraction ||
            expr_loads(p->gen.g, p->contraction->b.element, helper->stores.items[0].target));
}

/* A template that packs has one schedule. If another takes the typical shapes, it is for a batch.
 */
static void aim_at_own_sizes(struct problem *p)
{
    struct graph *g = p->gen.g;
    if (p->kind->pack && !typical_size(g, p->sizes) && size_in_batch(g, p->sizes, FAVOURED_BATCH))
        p->batch = p->batch ? p->batch : FAVOURED_BATCH;
}

static void keep_helpers_for_batches(const struct problem *p, int first)
{
    struct graph *g = p->gen.g;
    for (int n = first; n < g->nodes.count; n++) {
        node_restrict(g, g->nodes.items[n], p->sizes);
        g->nodes.items[n]->batch = p->batch;
    }
}

/* Shares the shapes in `rest` among the templates from `first` on. Returns the first taker. */
static const struct problem *share_out(const struct problem *asked, int first, expr rest,
                                       struct variants *out)
{
    struct graph *g = asked->gen.g;
    for (int i = first; i < template_count; i++) {
        struct problem *p = NULL;
        expr sizes = match_template(templates[i], asked, &p);
        const bool is_for_batches = p && !is_wanted(p);
        if (is_for_batches)
            sizes = match_larger_batches(templates[i], asked, &p);
        if (!p)
            continue;
        const int first_helper = g->nodes.count;
        if (!expr_is(sizes, 1))
            p->fallback = share_out(asked, i + 1, expr_and(g, rest, expr_not(g, sizes)), out);
        const int end = g->nodes.count;
        p->sizes = expr_and(g, rest, sizes);
        aim_at_own_sizes(p);
        schedule_and_pack(p, out);
        if (is_for_batches)
            keep_helpers_for_batches(p, end);
        /* The fallback's packing need not run at this template's shapes, unless they share it. */
        for (int n = first_helper; n < end; n++) {
            if (!reads_result(p, g->nodes.items[n]))
                node_restrict(g, g->nodes.items[n], p->fallback->sizes);
        }
        return p;
    }
    return NULL;
}

void choose_kernels(const struct problem *asked, expr sizes, struct variants *out)
{
    struct graph *g = asked->gen.g;
    const int node_count = g->nodes.count;
    struct variants chosen = {0};
    const int64_t last_batch = suppose_batch(g, asked->batch);
    const bool is_served = share_out(asked, 0, sizes, &chosen);
    suppose_batch(g, last_batch);
    if (!is_served || (asked->forced && !chosen.obeys)) {
        ensure(g->arena, asked->forced);
        struct problem unforced = *asked;
        unforced.forced = NULL;
        g->nodes.count = node_count;
        choose_kernels(&unforced, sizes, out);
        return;
    }
    for (int i = 0; i < chosen.list.count; i++)
        list_push(g->arena, &out->list, chosen.list.items[i]);
}

struct attention_list find_fused_attentions(const struct generator *gen)
{
    const struct attention_list found = find_attentions(gen->g);
    struct attention_list fused = {0};
    for (int n = 0; n < found.count; n++) {
        const struct problem asked = {*gen, found.items[n].mixture, .attention = &found.items[n]};
        struct problem *p = NULL;
        for (int i = 0; i < template_count && !p; i++)
            match_template(templates[i], &asked, &p);
        if (p)
            list_push(gen->g->arena, &fused, found.items[n]);
    }
    return fused;
}

struct kernel *begin_launch(const struct problem *p, const char *kind)
{
    struct kernel *k = kernel_begin(p->gen.g, kind, p->gen.largest_sizes);
    if (p->gen.target->waits_for_loads_early)
        kernel_overlap_loads(k);
    if (p->gen.target->has_unaligned_vectors)
        kernel_allow_unaligned_vectors(k);
    return k;
}

void add_launch(const struct problem *p, struct kernel *k, struct step_list *out)
{
    const struct launch *launch = kernel_finish(k);
    list_push(p->gen.g->arena, out, ((struct step){.launch = launch, .items = launch->items}));
}

void write_variant(const struct variant *variant, struct step_list *out)
{
    const struct problem *p = variant->problem;
    const int first = out->count;
    /* The planner may have given the node further stores since the view was made. */
    if (p->contraction)
        flatten_stores(p->gen.g, p->node, p->contraction);
    const int64_t last_batch = suppose_batch(p->gen.g, p->batch);
    write_or_repeat(p, &variant->schedule, out);
    suppose_batch(p->gen.g, last_batch);
    for (int i = first; i < out->count; i++) {
        restrict_launch(p->gen.g, &out->items[i], variant->applies);
        out->items[i].is_for_batches = p->batch > 0;
    }
}
