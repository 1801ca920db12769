#include "ir/interpret/block.h"

#include "ir/expr_map.h"

#include <string.h>

/* A coordinate that needs a range check. */
struct coordinate {
    const struct lanes *lanes;
    int64_t size;
    int64_t stride;
};

/* A coordinate that is a bare variable of small enough extent is always in range, and all those
 * together come to one number for the block plus a fixed one for each lane. */
struct address {
    const struct block *block;
    int axis_count;
    int axes[MAX_RANK];
    int64_t axis_strides[MAX_RANK];
    int64_t *lane_offsets;
    int coordinate_count;
    struct coordinate coordinates[MAX_RANK];
};

enum {
    RUNS_BETWEEN_POLLS = 256
};

struct step {
    expr part;
    uint64_t inputs; /* what must move for it to change */
    bool varies;     /* from lane to lane */
    bool guards;     /* a select that keeps out the poison of the side not taken */
    bool compares_indices;
    const struct step **args;
    struct address *address;
    struct lanes lanes;
};

struct program {
    const struct block *block;
    struct expr_map places;
    struct step *steps;
    int count;
    uint64_t runs;
};

static const struct step *step_of(const struct program *program, expr part)
{
    return &program->steps[expr_map_get(&program->places, part)];
}

const struct lanes *program_lanes(const struct program *program, expr part)
{
    return &step_of(program, part)->lanes;
}

static void add_axis(struct address *address, int axis, int64_t stride)
{
    const struct block *block = address->block;
    address->axes[address->axis_count] = axis;
    address->axis_strides[address->axis_count++] = stride;
    for (int p = 0; block->spread[axis] && p < block->width; p++)
        address->lane_offsets[p] += block->spread[axis][p] * stride;
}

struct address *address_create(const struct program *program, const struct shape *shape,
                               const expr *index)
{
    const struct block *block = program->block;
    struct address *address = arena_alloc(block->scratch, sizeof *address);
    address->block = block;
    address->lane_offsets = arena_array(block->scratch, (size_t)block->width, sizeof(int64_t));
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        const int64_t size = expr_evaluate(block->run->graph, shape->dims[d], block->run->sizes).i;
        if (index[d]->op == OP_VAR && block->extents[index[d]->number] <= size)
            add_axis(address, index[d]->number, stride);
        else
            address->coordinates[address->coordinate_count++] =
                (struct coordinate){program_lanes(program, index[d]), size, stride};
        /* Only the strides of an empty tensor can overflow, and nothing in it is in range. */
        if (__builtin_mul_overflow(stride, size, &stride))
            stride = 0;
    }
    return address;
}

bool address_resolve(const struct address *address, int count, int64_t *offsets)
{
    int64_t base = 0;
    for (int i = 0; i < address->axis_count; i++)
        base += address->block->origin[address->axes[i]] * address->axis_strides[i];
    const int64_t *lane_offsets = address->lane_offsets;
    for (int p = 0; p < count; p++)
        offsets[p] = base + lane_offsets[p];

    bool all_inside = true;
    for (int i = 0; i < address->coordinate_count; i++) {
        const struct coordinate coordinate = address->coordinates[i];
        const union scalar *at = coordinate.lanes->x;
        for (int p = 0; p < count; p++) {
            const bool inside = at[p].i >= 0 && at[p].i < coordinate.size && offsets[p] >= 0;
            offsets[p] = inside ? offsets[p] + at[p].i * coordinate.stride : -1;
            all_inside &= inside;
        }
    }
    return all_inside;
}

/* A lane keeps its first cause. */
static void poison_lane(const struct block *block, struct lanes *lanes, int p, expr cause)
{
    if (!lanes->poison)
        lanes->poison = (expr *)arena_array(block->scratch, (size_t)block->width, sizeof(expr));
    if (!lanes->poisoned)
        memset((void *)lanes->poison, 0, (size_t)block->width * sizeof(expr));
    lanes->poisoned = true;
    if (!lanes->poison[p])
        lanes->poison[p] = cause;
}

static void inherit_poison(const struct block *block, struct step *step, int count)
{
    step->lanes.poisoned = false;
    for (int i = 0; i < step->part->count; i++) {
        const struct lanes *arg = &step->args[i]->lanes;
        for (int p = 0; arg->poisoned && p < count; p++) {
            const bool kept_out = step->guards && i == (step->args[0]->lanes.x[p].i ? 2 : 1);
            if (arg->poison[p] && !kept_out)
                poison_lane(block, &step->lanes, p, arg->poison[p]);
        }
    }
}

bool lanes_check(const struct block *block, const struct lanes *lanes, struct error *err)
{
    for (int p = 0; lanes->poisoned && p < block->count; p++) {
        const expr cause = lanes->poison[p];
        if (!cause)
            continue;
        if (cause->op == OP_CHECKED)
            return error_set(err, "%s", block->run->graph->faults.items[cause->number].message);
        if (cause->source->name)
            return error_set(err, "a load from '%s' is out of range", cause->source->name);
        return error_set(err, "a load is out of range");
    }
    return true;
}

static void compute_load(const struct block *block, struct step *step, int count)
{
    const struct value *source = step->part->source;
    const void *data = data_of_value(block->run, source);
    union scalar *out = step->lanes.x;
    int64_t offsets[MAX_LANES];
    if (address_resolve(step->address, count, offsets) && source->type == TYPE_F32) {
        for (int p = 0; p < count; p++)
            out[p].f = ((const float *)data)[offsets[p]];
        return;
    }
    for (int p = 0; p < count; p++) {
        if (offsets[p] >= 0) {
            out[p] = scalar_load(source->type, data, offsets[p]);
        } else {
            out[p].i = 0;
            poison_lane(block, &step->lanes, p, step->part);
        }
    }
}

static void compute_checked(const struct block *block, struct step *step, int count)
{
    const union scalar *x = step->args[0]->lanes.x;
    const union scalar *limit = step->args[1]->lanes.x;
    for (int p = 0; p < count; p++) {
        const bool inside = x[p].i >= 0 && x[p].i < limit[p].i;
        step->lanes.x[p].i = inside ? x[p].i : 0;
        if (!inside)
            poison_lane(block, &step->lanes, p, step->part);
    }
}

#define EACH_LANE(field, result)                                                                   \
    for (int p = 0; p < count; p++)                                                                \
    out[p].field = (result)

/* These two return false for the operators that they leave to op_apply(). */
static bool apply_to_f32(enum expr_op op, int count, union scalar *out, const union scalar *a,
                         const union scalar *b)
{
    switch (op) {
    case OP_ADD:
        EACH_LANE(f, (float)(a[p].f + b[p].f));
        return true;
    case OP_SUB:
        EACH_LANE(f, (float)(a[p].f - b[p].f));
        return true;
    case OP_MUL:
        EACH_LANE(f, (float)(a[p].f * b[p].f));
        return true;
    case OP_DIV:
        EACH_LANE(f, (float)(a[p].f / b[p].f));
        return true;
    default:
        return false;
    }
}

static bool apply_to_indices(enum expr_op op, int count, union scalar *out, const union scalar *a,
                             const union scalar *b)
{
    switch (op) {
    case OP_ADD:
        EACH_LANE(i, (int64_t)((uint64_t)a[p].i + (uint64_t)b[p].i));
        return true;
    case OP_MUL:
        EACH_LANE(i, (int64_t)((uint64_t)a[p].i * (uint64_t)b[p].i));
        return true;
    case OP_LESS:
        EACH_LANE(i, a[p].i < b[p].i);
        return true;
    case OP_LESS_EQUAL:
        EACH_LANE(i, a[p].i <= b[p].i);
        return true;
    default:
        return false;
    }
}

static void apply(enum expr_op op, enum dtype type, int count, union scalar *out,
                  const union scalar *a, const union scalar *b)
{
    if (type == TYPE_F32 && apply_to_f32(op, count, out, a, b))
        return;
    if (type == TYPE_INDEX && apply_to_indices(op, count, out, a, b))
        return;
    for (int p = 0; p < count; p++)
        out[p] = op_apply(op, type, a[p], b[p]);
}

static void compute_operator(struct step *step, int count)
{
    const expr e = step->part;
    const union scalar *so_far = step->args[0]->lanes.x;
    if (e->count == 1)
        apply(e->op, e->args[0]->type, count, step->lanes.x, so_far, so_far);
    for (int i = 1; i < e->count; i++) {
        apply(e->op, e->args[0]->type, count, step->lanes.x, so_far, step->args[i]->lanes.x);
        so_far = step->lanes.x;
    }
}

static void compute_variable(const struct block *block, struct step *step, int count)
{
    const int64_t origin = block->origin[step->part->number];
    const int64_t *spread = block->spread[step->part->number];
    union scalar *out = step->lanes.x;
    out[0].i = origin;
    for (int p = 1; spread && p < count; p++)
        out[p].i = origin + spread[p];
}

static void compute(const struct block *block, struct step *step, int count)
{
    const expr e = step->part;
    union scalar *out = step->lanes.x;
    switch (e->op) {
    case OP_CONST:
        out[0] = e->constant;
        break;
    case OP_SYMBOL:
        out[0].i = block->run->sizes[e->number];
        break;
    case OP_VAR:
        compute_variable(block, step, count);
        break;
    case OP_ACC:
        memcpy(out, block->accumulators[e->number], (size_t)count * sizeof *out);
        break;
    case OP_LOAD:
        compute_load(block, step, count);
        break;
    case OP_CAST:
        for (int p = 0; p < count; p++)
            out[p] = scalar_cast(e->type, e->args[0]->type, step->args[0]->lanes.x[p]);
        break;
    case OP_BITCAST:
        for (int p = 0; p < count; p++)
            out[p] = scalar_bitcast(e->type, e->args[0]->type, step->args[0]->lanes.x[p]);
        break;
    case OP_SELECT:
        for (int p = 0; p < count; p++)
            out[p] = step->args[step->args[0]->lanes.x[p].i ? 1 : 2]->lanes.x[p];
        break;
    case OP_CHECKED:
        compute_checked(block, step, count);
        break;
    default:
        compute_operator(step, count);
    }
}

static void broadcast_first_lane(const struct block *block, struct lanes *lanes)
{
    const union scalar first = lanes->x[0];
    const int width = block->width;
    union scalar *out = lanes->x;
    for (int p = 1; p < width; p++)
        out[p] = first;
    for (int p = 1; lanes->poisoned && p < width; p++)
        lanes->poison[p] = lanes->poison[0];
}

void program_run(struct program *program, uint64_t moved)
{
    const struct block *block = program->block;
    for (int i = 0; i < program->count; i++) {
        struct step *step = &program->steps[i];
        if (program->runs > 0 && !(step->inputs & moved))
            continue;
        const int count = step->varies ? block->count : 1;
        inherit_poison(block, step, count);
        compute(block, step, count);
        if (!step->varies)
            broadcast_first_lane(block, &step->lanes);
    }
    if (++program->runs % RUNS_BETWEEN_POLLS == 0)
        arena_poll(block->scratch);
}

/* Whether a condition is a comparison of indices, or logic over at least one. */
static bool compares_indices(const struct step *step)
{
    const expr e = step->part;
    if (e->type != TYPE_BOOL)
        return false;
    if (e->op >= OP_LESS && e->op <= OP_EQUAL && e->args[0]->type == TYPE_INDEX)
        return true;
    for (int i = 0; i < e->count; i++)
        if (step->args[i]->compares_indices)
            return true;
    return false;
}

static void prepare_step(const struct program *program, struct step *step, expr e)
{
    const struct block *block = program->block;
    step->part = e;
    step->inputs = e->vars | (e->has & HAS_ACC ? ACCUMULATORS_MOVED : 0);
    step->varies = e->op == OP_ACC || (e->op == OP_VAR && block->spread[e->number]);
    step->lanes.x = arena_array(block->scratch, (size_t)block->width, sizeof *step->lanes.x);
    step->args =
        (const struct step **)arena_array(block->scratch, (size_t)e->count, sizeof(void *));
    for (int i = 0; i < e->count; i++) {
        step->args[i] = step_of(program, e->args[i]);
        step->varies |= step->args[i]->varies;
    }
    step->compares_indices = compares_indices(step);
    step->guards = e->op == OP_SELECT && step_of(program, e->args[0])->compares_indices;
    if (e->op == OP_LOAD)
        step->address = address_create(program, &e->source->shape, e->args);
}

struct program *program_create(const struct block *block, const expr *roots, int count)
{
    const struct expr_list parts = expr_parts(block->run->graph, block->scratch, roots, count);
    struct program *program = arena_alloc(block->scratch, sizeof *program);
    program->block = block;
    program->places.arena = block->scratch;
    program->steps = arena_array(block->scratch, (size_t)parts.count, sizeof *program->steps);
    program->count = parts.count;
    for (int i = 0; i < parts.count; i++) {
        expr_map_put(&program->places, parts.items[i], i);
        prepare_step(program, &program->steps[i], parts.items[i]);
    }
    return program;
}
