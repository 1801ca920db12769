/* Recognises a map that transposes its input, and chooses the size of its tiles. */
#include "codegen/templates/transpose/transpose.h"

#include "ir/address.h"

enum {
    WHOLE_TILES = 64, /* a run of a multiple of this gains nothing by more axes */
    TILE_SIDE = 64,
    POINTS_PER_ITEM = 16,
    SHORTEST_WRITTEN_ROW = 8,
    SHORT_WRITTEN_ROW = 256,
    LEAST_TRANSPOSED = 8192 /* elements: the cache holds fewer */
};

static bool has_stride(struct graph *g, expr address, expr axis, expr stride)
{
    return address_stride(g, address, axis) == stride;
}

/* The axes that count through neighbours in memory, as far as they are free; it takes them. */
static struct axis_list take_run(struct graph *g, const struct node *node, expr address,
                                 uint64_t *free_axes)
{
    uint64_t run = 0;
    expr length = expr_index(g, 1);
    for (int i = 0; i < node->axis_count && !expr_divisible(g, length, WHOLE_TILES); i++) {
        if (!(*free_axes & var_bit(i)) || !has_stride(g, address, node->axes[i], length))
            continue;
        run |= var_bit(i);
        *free_axes &= ~var_bit(i);
        length = expr_mul(g, length, node->axes[i]->extent);
        i = -1;
    }
    return axes_by_stride(g, node, run, address);
}

struct survey {
    bool reads_across;
    bool reads_otherwise;
};

/* Of the loads that move with both axes. */
static struct survey survey_loads(struct graph *g, expr e, expr read, expr written)
{
    struct survey survey = {0};
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr load = parts.items[i];
        if (load->op != OP_LOAD || !(load->vars & read->vars) || !(load->vars & written->vars))
            continue;
        const bool is_across = has_stride(g, load_address(g, load), read, expr_index(g, 1));
        survey.reads_across |= is_across;
        survey.reads_otherwise |= !is_across;
    }
    return survey;
}

/* The largest part that reads only along `read`, and that no condition guards; or NULL. */
static expr find_staged(struct graph *g, expr e, expr read, expr written)
{
    const struct survey survey = survey_loads(g, e, read, written);
    if (!survey.reads_across || e->type == TYPE_INDEX)
        return NULL;
    if (!survey.reads_otherwise)
        return e->op == OP_CAST && e->args[0]->type == TYPE_F32 ? e->args[0] : e;
    for (int i = 0; i < e->count && e->op != OP_SELECT; i++) {
        if (survey_loads(g, e->args[i], read, written).reads_across)
            return find_staged(g, e->args[i], read, written);
    }
    return NULL;
}

static bool view_as_transposition(struct graph *g, const struct node *node, struct transposition *t)
{
    if (node->kind != NODE_MAP)
        return false;
    expr element = node->stores.items[0].element;
    expr output = store_address(g, &node->stores.items[0]);
    const uint64_t written = unit_stride_axis(g, node, output);
    if (!written)
        return false;
    const struct expr_list parts = expr_parts(g, g->arena, &element, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op != OP_LOAD || !(parts.items[i]->vars & written))
            continue;
        expr input = load_address(g, parts.items[i]);
        uint64_t free_axes = ~written;
        t->read = take_run(g, node, input, &free_axes);
        if (t->read.count == 0)
            continue;
        free_axes |= written;
        t->written = take_run(g, node, output, &free_axes);
        t->others = axes_by_stride(g, node, free_axes, output);
        t->staged = find_staged(g, element, t->read.axes[t->read.count - 1],
                                node->axes[__builtin_ctzll(written)]);
        return t->staged;
    }
    return false;
}

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct transposition t;
    if (!p->walk.first && view_as_transposition(g, p->node, &t))
        p->view = arena_copy(g->arena, &t, sizeof t);
    return expr_bool(g, p->view != NULL);
}

static int tile_side(struct graph *g, const struct axis_list *axes, int most)
{
    int side = 2;
    while (side < most && side < typical_size(g, axes_extent(g, axes)))
        side *= 2;
    return side;
}

static struct schedule choose(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct transposition *t = p->view;
    const int64_t points = typical_size(g, node_extent(g, p->node, UINT64_MAX));
    int side = target->cache_bytes > 0 ? TILE_SIDE / 2 : target->vector_width;
    if (target->has_local_memory)
        side = points / POINTS_PER_ITEM < target->busy_items ? TILE_SIDE / 2 : TILE_SIDE;
    while (target->has_local_memory && side * (side + 1) * (int)sizeof(float) > target->local_bytes)
        side /= 2;
    struct schedule s = {"transpose", widest_vector(p), .tile_m = tile_side(g, &t->read, side)};
    s.tile_n = tile_side(g, &t->written, side * side / s.tile_m);
    if (s.tile_n < side)
        s.tile_m = tile_side(g, &t->read, side * side / s.tile_n);
    /* A CPU does best where it can write whole rows, one after another. */
    const int whole_row = tile_side(g, &t->written, 2 * SHORT_WRITTEN_ROW);
    if (target->cache_bytes > 0 && whole_row <= SHORT_WRITTEN_ROW) {
        s.tile_m = tile_side(g, &t->read, side / 2);
        s.tile_n = whole_row;
    }
    return s;
}

static bool is_worthwhile(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct transposition *t = p->view;
    const struct schedule s = choose(p);
    return typical_size(g, node_extent(g, p->node, UINT64_MAX)) >= LEAST_TRANSPOSED &&
           typical_size(g, axes_extent(g, &t->written)) >= SHORTEST_WRITTEN_ROW &&
           transpose_fits(p, &s);
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct schedule chosen = choose(p);
    for (struct schedule s = chosen; next_neighbour(&chosen, &s);) {
        if (s.width == chosen.width)
            offer(p, s, out);
    }
    offer(p, chosen, out);
}

const struct kernel_template transpose_template = {
    .name = "transpose",
    .match = match,
    .is_worthwhile = is_worthwhile,
    .fits = transpose_fits,
    .candidates = list_candidates,
    .choose = choose,
    .write = write_transpose,
};
