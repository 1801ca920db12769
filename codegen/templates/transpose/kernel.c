/* Writes a tiled transpose. The tile passes through a work-group's local memory, or where there
 * is none, through one work-item's registers, a square at a time. */
#include "codegen/templates/transpose/transpose.h"

#include "base/integers.h"

/* Local memory's banks want an odd stride. */
static int tile_stride(int length)
{
    return length + 1;
}

bool transpose_fits(const struct problem *p, const struct schedule *s)
{
    const struct transposition *t = p->view;
    if (s->width > widest_vector(p) || !is_power_of_two(s->tile_m) || !is_power_of_two(s->tile_n))
        return false;
    const int64_t elements = (int64_t)tile_stride(s->tile_m) * s->tile_n;
    const int64_t bytes = elements * (int64_t)dtype_size(dtype_for_arithmetic(t->staged->type));
    return !p->gen.target->has_local_memory || bytes <= p->gen.target->local_bytes;
}

/* One of the tile's two directions. */
struct side {
    const struct axis_list *axes;
    int length;
    int width; /* of the vectors that lie along it */
    expr tile; /* which one this is */
};

struct transposer {
    struct graph *g;
    struct kernel *k;
    const struct node *node;
    const struct transposition *t;
    int group_size;
    expr item;
    struct side read;
    struct side written;
    expr point[MAX_AXES];
};

static struct side describe_side(const struct transposer *x, const struct axis_list *axes,
                                 int length, int width)
{
    struct side side = {axes, length, 1, NULL};
    if (x->t->staged->type == TYPE_F32 || x->t->staged->type == TYPE_F16)
        side.width = width < length ? width : length;
    while (!expr_divisible(x->g, axes_extent(x->g, axes), side.width))
        side.width /= 2;
    return side;
}

static expr count_tiles(struct graph *g, const struct side *side)
{
    return index_ceiling(g, axes_extent(g, side->axes), side->length);
}

/* Opens a loop over this work-item's vectors along `fast`, and gives their places in the tile. */
static void walk_tile(struct transposer *x, const struct side *fast, const struct side *slow,
                      expr *along, expr *beside)
{
    struct graph *g = x->g;
    const int per_line = fast->length / fast->width;
    const int vectors = per_line * slow->length;
    const int steps = (vectors + x->group_size - 1) / x->group_size;
    expr step = kernel_unrolled_loop(x->k, "s", steps);
    expr vector = index_combine(g, step, x->group_size, x->item);
    vector = kernel_guard(x->k, "vector", vector, expr_index(g, vectors));
    *along = expr_floor_mod(g, vector, expr_index(g, per_line));
    *beside = index_quotient(g, vector, per_line);
}

typedef expr (*limiter)(struct kernel *k, const char *name, expr x, expr extent);

static void place_side(struct transposer *x, const struct side *side, expr vector, int width,
                       limiter limit)
{
    struct graph *g = x->g;
    expr count = index_quotient(g, axes_extent(g, side->axes), width);
    expr wanted = index_combine(g, side->tile, side->length / width, vector);
    expr first = expr_scale(g, limit(x->k, "at", wanted, count), width);
    place_axes(g, side->axes, expr_add(g, first, kernel_lane(x->k, width)), x->point);
}

static const char *slot(const struct transposer *x, expr read, expr written)
{
    expr number = index_combine(x->g, written, tile_stride(x->read.length), read);
    return kernel_format(x->k, "tile[%s]", emit_scalar(x->k, number));
}

/* Past the edge it reads the last element again, so that no load waits behind a branch. */
static void fill_tile(struct transposer *x)
{
    struct graph *g = x->g;
    const int depth = kernel_depth(x->k);
    const int width = x->read.width;
    expr along;
    expr beside;
    walk_tile(x, &x->read, &x->written, &along, &beside);
    place_side(x, &x->read, along, width, kernel_clamp);
    place_side(x, &x->written, beside, 1, kernel_clamp);
    const char *vector =
        emit_vector(x->k, expr_at(g, x->t->staged, x->point, NULL), kernel_lane(x->k, width));
    for (int i = 0; i < width; i++) {
        const char *to = slot(x, expr_offset(g, expr_scale(g, along, width), i), beside);
        const char *lane = width > 1 ? kernel_format(x->k, ".s%x", (unsigned)i) : "";
        kernel_line(x->k, "%s = (%s)%s;", to, vector, lane);
    }
    kernel_close_to(x->k, depth);
}

static void store_turned(struct transposer *x, const char *vector, expr lane)
{
    struct graph *g = x->g;
    expr turned = kernel_register(x->k, vector, x->t->staged->type, lane);
    for (int i = 0; i < x->node->stores.count; i++) {
        struct store store = x->node->stores.items[i];
        store.element = expr_replace(g, store.element, x->t->staged, turned);
        emit_store_at(x->k, g, &store, x->point, NULL, lane);
    }
}

static void drain_tile(struct transposer *x)
{
    struct graph *g = x->g;
    const int width = x->written.width;
    expr lane = kernel_lane(x->k, width);
    expr along;
    expr beside;
    walk_tile(x, &x->written, &x->read, &along, &beside);
    place_side(x, &x->written, along, width, kernel_guard);
    place_side(x, &x->read, beside, 1, kernel_guard);
    struct writer lanes = {.arena = g->arena};
    for (int i = 0; i < width; i++)
        writer_printf(&lanes, "%s%s", i > 0 ? ", " : "",
                      slot(x, beside, expr_offset(g, expr_scale(g, along, width), i)));
    const char *type = kernel_type(x->k, x->t->staged->type, lane);
    kernel_line(x->k, "const %s turned = (%s)(%s);", type, type, writer_text(&lanes));
    store_turned(x, "turned", lane);
}

static void turn_in_local_memory(struct transposer *x)
{
    kernel_local_array(x->k, x->t->staged->type, 1, "tile",
                       tile_stride(x->read.length) * x->written.length);
    fill_tile(x);
    kernel_barrier(x->k);
    drain_tile(x);
}

/* Joining halves gives the best code, but crashes Oclgrind's search for uninitialised values. */
static void define_parting(struct transposer *x, const char *half, int first, const char *type,
                           int width)
{
    struct writer lanes = {.arena = x->g->arena};
    for (int i = first; i < 2 * width; i += 2)
        writer_printf(&lanes, "%s(%c).s%x", i > first ? ", " : "", i < width ? 'a' : 'b',
                      (unsigned)(i % width));
    kernel_line(x->k, "#undef %s_lanes", half);
    kernel_line(x->k, "#ifdef CLONX_CHECKS_INITIALISATION");
    kernel_line(x->k, "#define %s_lanes(a, b) (%s)(%s)", half, type, writer_text(&lanes));
    kernel_line(x->k, "#else");
    kernel_line(x->k, "#define %s_lanes(a, b) (%s)((a).%s, (b).%s)", half, type, half, half);
    kernel_line(x->k, "#endif");
}

/* Parting even and odd lanes, once for each bit of the width, transposes a square of vectors. */
static void shuffle(struct transposer *x, const char **vectors, int width)
{
    const char *type = kernel_type(x->k, x->t->staged->type, kernel_lane(x->k, width));
    if (width == 1)
        return;
    define_parting(x, "even", 0, type, width);
    define_parting(x, "odd", 1, type, width);
    for (int round = 1; round < width; round *= 2) {
        const char **before = arena_copy(x->g->arena, vectors, (size_t)width * sizeof *vectors);
        for (int i = 0; i < width; i++) {
            const char *half = 2 * i < width ? "even" : "odd";
            const int pair = 2 * i % width;
            vectors[i] = kernel_format(x->k, "turned%d_%d", round, i);
            kernel_line(x->k, "const %s %s = %s_lanes(%s, %s);", type, vectors[i], half,
                        before[pair], before[pair + 1]);
        }
    }
}

/* Opens a loop over the side's squares in this tile, and returns where one starts. */
static expr walk_squares(struct transposer *x, const struct side *side, int width)
{
    struct graph *g = x->g;
    ensure(g->arena, width > 0);
    const int count = side->length / width;
    expr wanted = index_combine(g, side->tile, count, kernel_loop(x->k, "s", expr_index(g, count)));
    expr squares = index_quotient(g, axes_extent(g, side->axes), width);
    return expr_scale(g, kernel_guard(x->k, "at", wanted, squares), width);
}

static void turn_in_registers(struct transposer *x)
{
    struct graph *g = x->g;
    const int width = x->read.width < x->written.width ? x->read.width : x->written.width;
    expr lane = kernel_lane(x->k, width);
    expr read = walk_squares(x, &x->read, width);
    expr written = walk_squares(x, &x->written, width);
    const char **vectors = (const char **)arena_array(g->arena, (size_t)width, sizeof *vectors);
    place_axes(g, x->read.axes, expr_add(g, read, lane), x->point);
    for (int i = 0; i < width; i++) {
        place_axes(g, x->written.axes, expr_offset(g, written, i), x->point);
        vectors[i] = emit_vector(x->k, expr_at(g, x->t->staged, x->point, NULL), lane);
    }
    shuffle(x, vectors, width);
    place_axes(g, x->written.axes, expr_add(g, written, lane), x->point);
    for (int i = 0; i < width; i++) {
        place_axes(g, x->read.axes, expr_offset(g, read, i), x->point);
        store_turned(x, vectors[i], lane);
    }
}

void write_transpose(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    struct transposer x = {g, begin_launch(p, "transpose"), p->node, p->view,
                           .group_size = target->group_size};
    x.read = describe_side(&x, &x.t->read, s->tile_m, s->width);
    x.written = describe_side(&x, &x.t->written, s->tile_n, s->width);
    expr across = count_tiles(g, &x.written);
    expr down = count_tiles(g, &x.read);
    expr in_plane = expr_mul(g, across, down);
    expr tiles = expr_mul(g, in_plane, axes_extent(g, &x.t->others));
    expr tile;
    if (target->has_local_memory)
        kernel_groups(x.k, tiles, x.group_size, &tile, &x.item);
    else
        tile = kernel_independent_items(x.k, tiles, target->efficient_group_size);
    x.written.tile = expr_floor_mod(g, tile, across);
    x.read.tile = expr_floor_mod(g, expr_floor_div(g, tile, across), down);
    place_axes(g, &x.t->others, expr_floor_div(g, tile, in_plane), x.point);
    (target->has_local_memory ? turn_in_local_memory : turn_in_registers)(&x);
    add_launch(p, x.k, out);
}
