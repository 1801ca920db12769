/* Assigns buffers to tensors. Intermediates whose lifetimes do not overlap share a buffer, which
 * is called an arena here. Each has the whole buffer while it lives, so kernels need no offsets,
 * every tensor is aligned, and no allocation is larger than the largest tensor. */
#include "codegen/plan/planner.h"

#include <string.h>

enum {
    NO_BUFFER = -1
};

/* Of all the tensors that have one owner, in positions of run steps. */
struct lifetime {
    bool is_used;
    bool is_moved; /* it changes memory with another, so would spread a large arena's size */
    int first;
    int last;
    int64_t expected_bytes;       /* at the largest sizes, where memory matters most */
    struct lifetime *next_to_end; /* at the same step */
    int owner;
};

struct free_arena {
    int64_t expected_bytes;
    int buffer;
};

struct allocator {
    struct graph *g;
    struct plan *plan;
    struct planner *planner;
    struct lifetime *lifetimes;          /* by owner */
    LIST(struct free_arena) free_arenas; /* smallest first */
};

struct span {
    int first;
    int last;
};

expr value_bytes(struct graph *g, const struct value *value)
{
    return expr_scale(g, shape_size(g, &value->shape), (int64_t)dtype_size(value->type));
}

/* The step's tensors one by one, and then NULL. */
const struct value *next_tensor(struct tensor_uses *uses)
{
    const struct step *step = uses->step;
    const int count = step->launch ? step->launch->parameters.count : 2;
    while (uses->next < count) {
        const int i = uses->next++;
        const struct value *value = step->launch ? step->launch->parameters.items[i].value
                                    : i == 0     ? step->source
                                                 : step->target;
        if (value)
            return value;
    }
    return NULL;
}

static int *buffer_of(const struct allocator *a, const struct value *value)
{
    return &a->plan->buffer_of[buffer_owner(a->planner, value)->id];
}

static struct lifetime *lifetime_of(const struct allocator *a, const struct value *value)
{
    return &a->lifetimes[buffer_owner(a->planner, value)->id];
}

static int add_buffer(struct allocator *a, struct buffer buffer)
{
    list_push(a->g->arena, &a->plan->buffers, buffer);
    return a->plan->buffers.count - 1;
}

static void add_ports(struct allocator *a)
{
    struct graph *g = a->g;
    for (int i = 0; i < g->inputs.count; i++) {
        const struct value *value = g->inputs.items[i].value;
        *buffer_of(a, value) = add_buffer(
            a, (struct buffer){.kind = INPUT_BUFFER, .port = i, .bytes = value_bytes(g, value)});
    }
    for (int i = 0; i < g->outputs.count; i++)
        *buffer_of(a, g->outputs.items[i].value) = add_buffer(
            a, (struct buffer){.kind = OUTPUT_BUFFER, .port = i, .bytes = expr_index(g, 0)});
}

/* The position of the first free arena that is larger than that. */
static int find_larger_arena(const struct allocator *a, int64_t bytes)
{
    int low = 0;
    int high = a->free_arenas.count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (a->free_arenas.items[middle].expected_bytes <= bytes)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The smallest free arena that is large enough, or else the largest, which then grows. */
static int take_arena(struct allocator *a, struct lifetime *life)
{
    if (a->free_arenas.count == 0 || life->is_moved)
        return add_buffer(a, (struct buffer){.kind = ARENA_BUFFER, .bytes = expr_index(a->g, 0)});
    struct free_arena *arenas = a->free_arenas.items;
    int best = find_larger_arena(a, life->expected_bytes - 1);
    if (best < a->free_arenas.count)
        life->expected_bytes = arenas[best].expected_bytes;
    /* The last of equals leaves the fewest to move up. */
    best = find_larger_arena(a, life->expected_bytes) - 1;
    const int buffer = arenas[best].buffer;
    a->free_arenas.count--;
    memmove(&arenas[best], &arenas[best + 1],
            (size_t)(a->free_arenas.count - best) * sizeof *arenas);
    return buffer;
}

static void release_arena(struct allocator *a, const struct lifetime *life)
{
    const struct free_arena arena = {life->expected_bytes, a->plan->buffer_of[life->owner]};
    if (life->is_moved || a->plan->buffers.items[arena.buffer].kind != ARENA_BUFFER)
        return;
    const int slot = find_larger_arena(a, arena.expected_bytes);
    list_push(a->g->arena, &a->free_arenas, arena);
    struct free_arena *arenas = a->free_arenas.items;
    memmove(&arenas[slot + 1], &arenas[slot],
            (size_t)(a->free_arenas.count - 1 - slot) * sizeof *arenas);
    arenas[slot] = arena;
}

static void assign_flags(struct allocator *a, const struct launch *launch)
{
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *p = &launch->parameters.items[i];
        int *buffer = p->flag == COUNTER_FLAG ? &a->plan->counter_buffer : &a->plan->fault_buffer;
        const int bytes = p->flag == COUNTER_FLAG ? launch->counter_bytes : (int)sizeof(int32_t);
        if (!p->value && !p->number && p->flag != TICKETS_FLAG && *buffer == NO_BUFFER)
            *buffer = add_buffer(
                a, (struct buffer){.kind = p->flag == COUNTER_FLAG ? COUNTER_BUFFER : FAULT_BUFFER,
                                   .bytes = expr_index(a->g, bytes)});
    }
}

static void assign_step(struct allocator *a, const struct step *step, bool is_prepare)
{
    if (step->launch)
        assign_flags(a, step->launch);
    struct tensor_uses uses = {step, 0};
    for (const struct value *value = next_tensor(&uses); value; value = next_tensor(&uses)) {
        int *buffer = buffer_of(a, value);
        if (*buffer != NO_BUFFER)
            continue;
        if (value->data)
            *buffer = add_buffer(a, (struct buffer){.kind = WEIGHT_BUFFER,
                                                    .weight = value,
                                                    .bytes = value_bytes(a->g, value)});
        else if (is_prepare)
            *buffer = add_buffer(
                a, (struct buffer){.kind = PACKED_BUFFER, .bytes = value_bytes(a->g, value)});
        else
            *buffer = take_arena(a, lifetime_of(a, value));
    }
}

/* The position of the end of the if or while that starts there. */
static int find_end(const struct step_list *run, int position)
{
    for (int depth = 1; depth > 0;) {
        const struct step *step = &run->items[++position];
        depth += step_has_body(step) - (step->kind == STEP_END);
    }
    return position;
}

/* A tensor from before a loop is needed in every iteration, so it lives until the loop ends. */
static void note_uses(struct allocator *a, int position, const struct span *loops, int depth)
{
    const struct step *step = &a->plan->run.items[position];
    struct tensor_uses uses = {step, 0};
    for (const struct value *value = next_tensor(&uses); value; value = next_tensor(&uses)) {
        struct lifetime *life = lifetime_of(a, value);
        if (!life->is_used)
            *life = (struct lifetime){
                .is_used = true, .first = position, .owner = buffer_owner(a->planner, value)->id};
        life->is_moved |= step->kind == STEP_MOVE;
        life->last = position > life->last ? position : life->last;
        for (int i = 0; i < depth; i++) {
            if (life->first < loops[i].first && life->last < loops[i].last)
                life->last = loops[i].last;
        }
        if (step->kind == STEP_RESERVE || step->kind == STEP_EXTEND) {
            const int64_t bytes =
                expr_evaluate(a->g, step->number, a->planner->gen.largest_sizes).i;
            life->expected_bytes = bytes > life->expected_bytes ? bytes : life->expected_bytes;
        }
    }
}

/* For each run step, the lifetimes that end with it. */
static struct lifetime **find_lifetimes(struct allocator *a)
{
    const struct step_list *run = &a->plan->run;
    struct span *loops = arena_array(a->g->arena, (size_t)a->plan->nesting, sizeof *loops);
    int depth = 0;
    for (int i = 0; i < run->count; i++) {
        note_uses(a, i, loops, depth);
        if (run->items[i].kind == STEP_WHILE)
            loops[depth++] = (struct span){i, find_end(run, i)};
        else if (depth > 0 && loops[depth - 1].last == i)
            depth--;
    }
    struct lifetime **endings =
        arena_array(a->g->arena, (size_t)run->count, sizeof(struct lifetime *));
    for (int i = 0; i < a->g->values.count; i++) {
        struct lifetime *life = &a->lifetimes[i];
        if (life->is_used) {
            life->next_to_end = endings[life->last];
            endings[life->last] = life;
        }
    }
    return endings;
}

/* Room is made before the run if its size is known by then. In a region only a constant is: other
 * sizes may be absurd unless the region's condition and requirements hold. */
static void reserve_in_advance(struct allocator *a)
{
    struct step_list *run = &a->plan->run;
    int kept = 0;
    int depth = 0;
    for (int i = 0; i < run->count; i++) {
        const struct step step = run->items[i];
        depth += step_has_body(&step) - (step.kind == STEP_END);
        if (step.kind != STEP_RESERVE || step.number->moment > 0 ||
            (depth > 0 && !expr_is_const(step.number))) {
            run->items[kept++] = step;
            continue;
        }
        expr *bytes = &a->plan->buffers.items[*buffer_of(a, step.target)].bytes;
        *bytes = expr_max(a->g, *bytes, step.number);
    }
    run->count = kept;
}

void assign_buffers(struct planner *p)
{
    struct graph *g = p->gen.g;
    struct plan *plan = p->plan;
    const size_t count = (size_t)g->values.count;
    struct allocator a = {.g = g,
                          .plan = plan,
                          .planner = p,
                          .lifetimes = arena_array(g->arena, count, sizeof *a.lifetimes)};
    plan->fault_buffer = NO_BUFFER;
    plan->counter_buffer = NO_BUFFER;
    plan->buffer_of = arena_array(g->arena, count, sizeof(int));
    for (size_t i = 0; i < count; i++)
        plan->buffer_of[i] = NO_BUFFER;
    add_ports(&a);
    for (int i = 0; i < plan->prepare.count; i++)
        assign_step(&a, &plan->prepare.items[i], true);
    struct lifetime **endings = find_lifetimes(&a);
    for (int i = 0; i < plan->run.count; i++) {
        assign_step(&a, &plan->run.items[i], false);
        for (const struct lifetime *life = endings[i]; life; life = life->next_to_end)
            release_arena(&a, life);
    }
    reserve_in_advance(&a);
    for (int i = 0; i < p->placements.count; i++) {
        if (p->placements.items[i])
            plan->buffer_of[i] = *buffer_of(&a, g->values.items[i]);
    }
}
