/* Epilogue fusion. A node moves into the last of the nodes that it reads from (its host), if each
 * of its points needs only what the host has just computed. Its other sources are ready by then.
 * This also makes one kernel of a softmax or a normalisation, however the model spells it. No node
 * moves back over a control node, which may define or check its sizes. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/usage.h"

/* A row is one work-group's job, so a map over a few long rows is faster on its own. */
enum {
    ENOUGH_ROWS = 16,
    SHORT_ROW = 32768
};

struct fuser {
    struct graph *g;
    struct usage *usage;
    int *written_at; /* by value id: 1 + the position of its producer */
    bool maps_may_host;
    int last_control; /* 1 + its position */
};

struct joining {
    struct node *host;
    const struct node *guest;
    expr axes[MAX_AXES]; /* the guest's, in terms of the host's */
    bool is_blocked;
};

/* Of the loads from the host, the one that ties down most of the guest's axes. */
static expr find_anchor(struct graph *g, const struct joining *move)
{
    const struct expr_list parts = node_parts(g, move->guest);
    expr anchor = NULL;
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op == OP_LOAD && e->source->producer == move->host &&
            (!anchor || __builtin_popcountll(e->vars) > __builtin_popcountll(anchor->vars)))
            anchor = e;
    }
    return anchor;
}

/* Lays the guest's `free_axes` along the host's row. */
static bool align_with_row(struct graph *g, struct joining *move, uint64_t free_axes)
{
    struct shape row;
    struct shape free_shape;
    struct position in_row;
    struct position in_guest;
    if (!axes_as_shape(move->host, move->host->inner, &row, &in_row) ||
        !axes_as_shape(move->guest, free_axes, &free_shape, &in_guest) ||
        shape_size(g, &row) != shape_size(g, &free_shape))
        return false;
    const struct position aligned =
        shape_unflatten(g, &free_shape, shape_flatten(g, &row, in_row.at));
    for (int i = 0; i < free_shape.rank; i++)
        move->axes[in_guest.at[i]->number] = aligned.at[i];
    return true;
}

/* Pairs the guest's points one to one with the host's outer points, or with all its points. */
static bool align_axes(struct graph *g, struct joining *move)
{
    expr anchor = find_anchor(g, move);
    const struct store *store = store_of(anchor->source);
    if (!solve_address(g, move->guest, load_address(g, anchor),
                       shape_size(g, &anchor->source->shape), store_address(g, store), move->axes))
        return false;
    uint64_t free_axes = 0;
    for (int i = 0; i < move->guest->axis_count; i++)
        free_axes |= move->axes[i] ? 0 : var_bit(i);
    if (!free_axes)
        return true;
    return move->host->kind == NODE_REDUCE && !store_spans_inner(move->host, store) &&
           align_with_row(g, move, free_axes);
}

static bool reduces_same_row(struct graph *g, const struct joining *move)
{
    for (int i = 0; i < move->guest->axis_count; i++) {
        const uint64_t allowed =
            move->guest->inner & var_bit(i) ? move->host->inner : ~move->host->inner;
        if (move->axes[i]->vars & ~allowed)
            return false;
    }
    return node_extent(g, move->guest, move->guest->inner) ==
           node_extent(g, move->host, move->host->inner);
}

static expr translate(struct graph *g, expr e, const expr *args, void *context)
{
    struct joining *move = context;
    if (e->op == OP_VAR)
        return move->axes[e->number];
    if (e->op == OP_ACC)
        return expr_acc(g, e->number + move->host->accumulators.count, e->type);
    if (e->op != OP_LOAD || e->source->producer != move->host)
        return NULL;
    const struct store *store = store_of(e->source);
    move->is_blocked |= shape_flatten(g, &e->source->shape, args) != store_address(g, store);
    return store->element;
}

static bool wants_more_parallelism(const struct fuser *f, const struct joining *move)
{
    const struct node *host = move->host;
    uint64_t used = 0;
    for (int i = 0; i < move->guest->axis_count; i++)
        used |= move->axes[i]->vars;
    return (used & host->inner) &&
           typical_size(f->g, node_extent(f->g, host, ~host->inner)) < ENOUGH_ROWS &&
           typical_size(f->g, node_extent(f->g, host, host->inner)) > SHORT_ROW;
}

/* Such as the squares of an RMS norm: its source is stored anyway, and a reduction can inline it.
 */
static bool is_better_inlined(const struct fuser *f, const struct joining *move)
{
    if (f->maps_may_host || move->guest->kind != NODE_MAP || move->host->kind != NODE_CONTRACT)
        return false;
    const struct usage *result = &f->usage[move->guest->stores.items[0].target->id];
    return result->readers == 1 && result->reader && result->reader->kind == NODE_REDUCE &&
           !store_spans_inner(result->reader, &result->reader->stores.items[0]) &&
           f->usage[find_anchor(f->g, move)->source->id].readers > 1 &&
           node_parts(f->g, move->guest).count <= move->guest->axis_count + 3;
}

static bool can_host(const struct fuser *f, const struct node *host, const struct node *guest)
{
    if (host->kind > NODE_SCAN)
        return false;
    if (guest->kind == NODE_MAP)
        return host->kind != NODE_MAP || f->maps_may_host;
    return guest->kind == NODE_REDUCE && host->kind == NODE_REDUCE;
}

/* The host with the guest in it, without the results that only the guest read; or NULL. */
static struct node *join(struct fuser *f, struct joining *move)
{
    struct graph *g = f->g;
    struct node *moved = node_copy(g, move->guest);
    node_rewrite(g, moved, translate, move);
    if (move->is_blocked)
        return NULL;
    struct node *joined = node_copy(g, move->host);
    const struct value_list sources = node_sources(g, move->guest);
    joined->stores.count = 0;
    for (int i = 0; i < move->host->stores.count; i++) {
        const struct store *store = &move->host->stores.items[i];
        int readers = f->usage[store->target->id].readers;
        for (int j = 0; j < sources.count; j++)
            readers -= sources.items[j] == store->target;
        if (readers > 0)
            list_push(g->arena, &joined->stores, *store);
    }
    for (int i = 0; i < moved->accumulators.count; i++)
        list_push(g->arena, &joined->accumulators, moved->accumulators.items[i]);
    for (int i = 0; i < moved->stores.count; i++)
        list_push(g->arena, &joined->stores, moved->stores.items[i]);
    node_inherit_origins(g, joined, moved);
    return fits_one_kernel(g, joined) ? joined : NULL;
}

static void commit(struct fuser *f, struct node *host, struct node *guest,
                   const struct node *joined)
{
    const int host_place = f->written_at[host->stores.items[0].target->id];
    count_node(f->g, f->usage, host, -1);
    count_node(f->g, f->usage, guest, -1);
    for (int i = 0; i < host->stores.count; i++)
        host->stores.items[i].target->producer = NULL;
    *host = *joined;
    guest->stores.count = 0;
    count_node(f->g, f->usage, host, 1);
    for (int i = 0; i < host->stores.count; i++) {
        host->stores.items[i].target->producer = host;
        f->written_at[host->stores.items[i].target->id] = host_place;
    }
}

static struct node *last_producer(const struct fuser *f, const struct node *node)
{
    const struct value_list sources = node_sources(f->g, node);
    const struct value *last = NULL;
    for (int i = 0; i < sources.count; i++) {
        if (!last || f->written_at[sources.items[i]->id] > f->written_at[last->id])
            last = sources.items[i];
    }
    return last && f->written_at[last->id] > f->last_control ? last->producer : NULL;
}

static void try_moving(struct fuser *f, struct node *guest)
{
    struct joining move = {.host = last_producer(f, guest), .guest = guest};
    if (!move.host || !can_host(f, move.host, guest) || !align_axes(f->g, &move))
        return;
    if (guest->kind == NODE_REDUCE && !reduces_same_row(f->g, &move))
        return;
    if (wants_more_parallelism(f, &move) || is_better_inlined(f, &move))
        return;
    const struct node *joined = join(f, &move);
    if (joined)
        commit(f, move.host, guest, joined);
}

static void fuse(struct graph *g, bool maps_may_host)
{
    struct fuser f = {g, count_readers(g), .maps_may_host = maps_may_host};
    f.written_at = arena_array(g->arena, (size_t)g->values.count, sizeof *f.written_at);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        for (int j = 0; j < node->stores.count; j++)
            f.written_at[node->stores.items[j].target->id] = i + 1;
        if (node_is_control(node))
            f.last_control = i + 1;
        else
            try_moving(&f, node);
    }
    drop_empty_nodes(g);
}

bool fuse_epilogues(struct graph *g, struct error *err)
{
    (void)err;
    fuse(g, false);
    return true;
}

bool fuse_remaining(struct graph *g, struct error *err)
{
    (void)err;
    fuse(g, true);
    return true;
}
