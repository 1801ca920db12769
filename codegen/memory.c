/* Intermediates share buffers by liveness. Each has a whole buffer while it lives, so kernels need
 * no offsets, every tensor is aligned, and no allocation is larger than the largest tensor. */
#include "codegen/plan.h"

#include "codegen/axes.h"

enum {
    NO_BUFFER = -1
};

struct allocator {
    struct graph *g;
    struct plan *plan;
    int *last_step; /* by value id */
    LIST(int) free_arenas;
};

expr value_bytes(struct graph *g, const struct value *value)
{
    return expr_scale(g, shape_size(g, &value->shape), (int64_t)dtype_size(value->type));
}

static int add_buffer(struct allocator *a, struct buffer buffer)
{
    list_push(a->g->arena, &a->plan->buffers, buffer);
    return a->plan->buffers.count - 1;
}

static void add_port(struct allocator *a, enum buffer_kind kind, int index, const struct port *port)
{
    const struct buffer buffer = {kind, index, NULL, value_bytes(a->g, port->value)};
    a->plan->buffer_of[port->value->id] = add_buffer(a, buffer);
}

/* The smallest free arena that is large enough, or else the largest, which then grows. */
static bool is_better_fit(int64_t size, int64_t best, int64_t wanted)
{
    return best < wanted ? size > best : size >= wanted && size < best;
}

static int take_arena(struct allocator *a, expr bytes)
{
    if (a->free_arenas.count == 0)
        return add_buffer(a, (struct buffer){.kind = ARENA_BUFFER, .bytes = bytes});
    const int64_t wanted = typical_size(a->g, bytes);
    int best = 0;
    int64_t best_size = -1;
    for (int i = 0; i < a->free_arenas.count; i++) {
        const int64_t size =
            typical_size(a->g, a->plan->buffers.items[a->free_arenas.items[i]].bytes);
        if (is_better_fit(size, best_size, wanted)) {
            best = i;
            best_size = size;
        }
    }
    const int arena = a->free_arenas.items[best];
    a->free_arenas.items[best] = a->free_arenas.items[--a->free_arenas.count];
    expr *size = &a->plan->buffers.items[arena].bytes;
    *size = expr_max(a->g, *size, bytes);
    return arena;
}

static void assign_parameters(struct allocator *a, const struct launch *launch, bool is_prepare)
{
    struct plan *plan = a->plan;
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        const struct value *value = parameter->value;
        if (!value && !parameter->number && plan->fault_buffer == NO_BUFFER)
            plan->fault_buffer =
                add_buffer(a, (struct buffer){.kind = FAULT_BUFFER,
                                              .bytes = expr_index(a->g, sizeof(int32_t))});
        if (!value || plan->buffer_of[value->id] != NO_BUFFER)
            continue;
        expr bytes = value_bytes(a->g, value);
        if (value->data)
            plan->buffer_of[value->id] =
                add_buffer(a, (struct buffer){WEIGHT_BUFFER, 0, value, bytes});
        else if (is_prepare)
            plan->buffer_of[value->id] =
                add_buffer(a, (struct buffer){.kind = PACKED_BUFFER, .bytes = bytes});
        else
            plan->buffer_of[value->id] = take_arena(a, bytes);
    }
}

static void release_parameters(struct allocator *a, const struct launch *launch, int step)
{
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct value *value = launch->parameters.items[i].value;
        if (!value || a->last_step[value->id] != step)
            continue;
        const int buffer = a->plan->buffer_of[value->id];
        if (a->plan->buffers.items[buffer].kind == ARENA_BUFFER)
            list_push(a->g->arena, &a->free_arenas, buffer);
    }
}

static void find_last_steps(struct allocator *a)
{
    for (int step = 0; step < a->plan->run.count; step++) {
        const struct launch *launch = a->plan->run.items[step].launch;
        for (int i = 0; i < launch->parameters.count; i++) {
            if (launch->parameters.items[i].value)
                a->last_step[launch->parameters.items[i].value->id] = step;
        }
    }
}

void assign_buffers(struct graph *g, struct plan *plan)
{
    struct allocator a = {.g = g,
                          .plan = plan,
                          .last_step = arena_array(g->arena, (size_t)g->values.count, sizeof(int))};
    plan->fault_buffer = NO_BUFFER;
    plan->buffer_of = arena_array(g->arena, (size_t)g->values.count, sizeof(int));
    for (int i = 0; i < g->values.count; i++)
        plan->buffer_of[i] = NO_BUFFER;
    for (int i = 0; i < g->inputs.count; i++)
        add_port(&a, INPUT_BUFFER, i, &g->inputs.items[i]);
    for (int i = 0; i < g->outputs.count; i++)
        add_port(&a, OUTPUT_BUFFER, i, &g->outputs.items[i]);
    for (int i = 0; i < plan->prepare.count; i++)
        assign_parameters(&a, plan->prepare.items[i].launch, true);
    find_last_steps(&a);
    for (int i = 0; i < plan->run.count; i++) {
        assign_parameters(&a, plan->run.items[i].launch, false);
        release_parameters(&a, plan->run.items[i].launch, i);
    }
}
