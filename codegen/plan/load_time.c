/* Work that depends on nothing but weights runs once, when the model is loaded. */
#include "codegen/plan/planner.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    ALWAYS_KEPT_BYTES = 16384,
    KEPT_TABLE_BYTES = 4 << 20, /* of what is computed from nothing, such as sines */
    MOST_PADDING = 64           /* times: a matrix of one column fills a whole panel */
};

/* Of a launch's tensors, either those that it reads or those that it writes. */
struct volume {
    double elements;
    double bytes;
};

static bool has_fixed_operands(struct planner *p, const struct launch *launch)
{
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        const struct value *value = parameter->value;
        if (!value || !shape_is_static(&value->shape))
            return false;
        const struct placement *place = placement_of(p, value);
        if (parameter->is_written ? place->is_output || place->is_pinned
                                  : !value->data && !place->is_fixed)
            return false;
    }
    return true;
}

static struct volume measure(struct graph *g, const struct launch *launch, bool is_written)
{
    struct volume volume = {0};
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        if (parameter->is_written != is_written)
            continue;
        volume.elements += (double)shape_size(g, &parameter->value->shape)->min;
        volume.bytes += (double)value_bytes(g, parameter->value)->min;
    }
    return volume;
}

/* A dequantised matrix or a broadcast. Padding, or halves widened to floats, are worth keeping. */
static bool is_large_expansion(struct graph *g, const struct launch *launch, bool is_helper)
{
    const struct volume read = measure(g, launch, false);
    const struct volume written = measure(g, launch, true);
    if (written.bytes <= ALWAYS_KEPT_BYTES || written.bytes <= read.bytes)
        return false;
    if (read.bytes == 0)
        return written.bytes > KEPT_TABLE_BYTES;
    if (written.elements > read.elements * (is_helper ? MOST_PADDING : 1.5))
        return true;
    const double read_width = read.bytes / read.elements;
    return written.bytes / written.elements > read_width * (read_width < 2 ? 1 : 2);
}

static expr hash_step(struct planner *p, const struct step *step)
{
    const struct launch *launch = step->launch;
    uint64_t hash = XXH3_64bits(launch->definition, strlen(launch->definition));
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        if (!parameter->is_written)
            hash = XXH3_64bits_withSeed(&buffer_owner(p, parameter->value)->id, sizeof(int), hash);
    }
    return expr_index(p->gen.g, (int64_t)(hash >> 2));
}

static bool does_the_same(struct planner *p, const struct step *a, const struct step *b)
{
    if (a->items != b->items || strcmp(a->launch->definition, b->launch->definition) != 0)
        return false;
    for (int i = 0; i < a->launch->parameters.count; i++) {
        const struct value *ours = a->launch->parameters.items[i].value;
        const struct value *theirs = b->launch->parameters.items[i].value;
        if (a->launch->parameters.items[i].is_written
                ? value_bytes(p->gen.g, ours) != value_bytes(p->gen.g, theirs)
                : buffer_owner(p, ours) != buffer_owner(p, theirs))
            return false;
    }
    return true;
}

static const struct launch *find_or_add(struct planner *p, const struct step *step)
{
    struct step_list *prepare = &p->plan->prepare;
    expr hash = hash_step(p, step);
    const int known = expr_map_get(&p->packings, hash);
    if (known && does_the_same(p, step, &prepare->items[known - 1]))
        return prepare->items[known - 1].launch;
    list_push(p->gen.g->arena, prepare, *step);
    expr_map_put(&p->packings, hash, prepare->count);
    return step->launch;
}

bool move_to_load_time(struct planner *p, const struct step *step, bool is_helper)
{
    if (!expr_is_const(step->items) || !has_fixed_operands(p, step->launch) ||
        is_large_expansion(p->gen.g, step->launch, is_helper))
        return false;
    const struct launch *first = find_or_add(p, step);
    for (int i = 0; i < first->parameters.count; i++) {
        const struct parameter *parameter = &step->launch->parameters.items[i];
        if (!parameter->is_written)
            continue;
        placement_of(p, parameter->value)->is_fixed = true;
        share_buffer(p, first->parameters.items[i].value, parameter->value);
    }
    return true;
}
