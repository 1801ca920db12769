#include "codegen/bundle/shared.h"

#include "runtime/bundle/format.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    HASHED_BYTES = 4096 /* at each end of a weight */
};

/* The first form that loads a buffer, and its number there. */
struct holder {
    bool exists;
    uint32_t form;
    uint32_t buffer;
};

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

uint32_t shared_kernel(struct shared *shared, const struct launch *launch)
{
    struct arena *arena = shared->arena;
    const int group[] = {launch->group_size, launch->any_group_size};
    bool is_new = false;
    struct names *table =
        memo_lookup(arena, &shared->kernel_at, group, sizeof group, sizeof *table, &is_new);
    const uint32_t *known = names_find(table, launch->definition);
    if (known)
        return *known;
    const uint32_t position = (uint32_t)shared->kernels.count;
    names_set(arena, table, launch->definition, arena_copy(arena, &position, sizeof position));
    Bundle__Kernel kernel = BUNDLE__KERNEL__INIT;
    kernel.name = arena_printf(arena, "%s_%d", launch->kind, shared->kernels.count);
    kernel.source = arena_printf(arena, "%s%skernel void %s%s", launch->functions,
                                 launch->attribute, kernel.name, launch->definition);
    kernel.group_size = (uint32_t)launch->group_size;
    kernel.any_group_size = launch->any_group_size;
    kernel.local_bytes = (uint32_t)launch->local_bytes;
    list_push(arena, &shared->kernels, arena_copy(arena, &kernel, sizeof kernel));
    return position;
}

static uint32_t add_weight(struct shared *shared, const struct value *value)
{
    struct arena *arena = shared->arena;
    Bundle__Weight weight = BUNDLE__WEIGHT__INIT;
    weight.bytes = constant_bytes(value);
    if (value->whole) {
        const uint32_t whole = shared_weight(shared, value->whole);
        weight.offset = shared->weights.items[whole]->offset +
                        (uint64_t)((const char *)value->data - (const char *)value->whole->data);
    } else {
        weight.offset = (shared->weight_bytes + BUNDLE_WEIGHT_ALIGNMENT - 1) /
                        BUNDLE_WEIGHT_ALIGNMENT * BUNDLE_WEIGHT_ALIGNMENT;
        shared->weight_bytes = weight.offset + weight.bytes;
    }
    list_push(arena, &shared->weights, arena_copy(arena, &weight, sizeof weight));
    list_push(arena, &shared->values, value);
    return (uint32_t)shared->weights.count - 1;
}

uint32_t shared_weight(struct shared *shared, const struct value *value)
{
    const char *data = value->data;
    const size_t bytes = constant_bytes(value);
    const size_t part = bytes < HASHED_BYTES ? bytes : HASHED_BYTES;
    const uint64_t start = XXH3_64bits_withSeed(data, part, bytes);
    /* Where two weights have one hash, the later takes the next number. */
    for (uint64_t hash = XXH3_64bits_withSeed(data + bytes - part, part, start);; hash++) {
        bool is_new = false;
        uint32_t *position = memo_lookup(shared->arena, &shared->weight_at, &hash, sizeof hash,
                                         sizeof *position, &is_new);
        if (is_new)
            *position = add_weight(shared, value);
        const struct value *known = shared->values.items[*position];
        if (constant_bytes(known) == bytes &&
            (known->data == data || memcmp(known->data, data, bytes) == 0))
            return *position;
    }
}

static bool is_loaded(const Bundle__Buffer *buffer)
{
    return buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_WEIGHT ||
           buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_PACKED;
}

/* By buffer: a hash of its weight, or of all that goes into packing it. A prepare step's arguments
 * are all buffers. */
static uint64_t *hash_contents(struct arena *arena, int position, const struct plan *plan,
                               const Bundle__Plan *message)
{
    uint64_t *hashes = arena_array(arena, message->n_buffers, sizeof *hashes);
    for (size_t i = 0; i < message->n_buffers; i++) {
        const Bundle__Buffer *buffer = message->buffers[i];
        hashes[i] = mix(mix(mix((uint64_t)position, buffer->kind), buffer->index),
                        (uint64_t)plan->buffers.items[i].bytes->min);
    }
    for (size_t s = 0; s < message->n_prepare; s++) {
        const Bundle__Step *step = message->prepare[s];
        const struct parameter *parameters = plan->prepare.items[s].launch->parameters.items;
        uint64_t hash = mix(step->kernel, (uint64_t)plan->prepare.items[s].items->min);
        for (size_t i = 0; i < step->n_arguments; i++)
            hash = mix(hash, hashes[step->arguments[i]->index]);
        for (size_t i = 0; i < step->n_arguments; i++)
            if (parameters[i].is_written)
                hashes[step->arguments[i]->index] = mix(hash, i);
    }
    return hashes;
}

static void mark_buffers(const Bundle__Step *step, bool *is_needed)
{
    for (size_t i = 0; i < step->n_arguments; i++)
        if (step->arguments[i]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER)
            is_needed[step->arguments[i]->index] = true;
    if (step->kind == BUNDLE__STEP_KIND__STEP_READ)
        is_needed[step->source] = true;
}

static void drop_needless_steps(const struct plan *plan, Bundle__Plan *message, bool *is_needed)
{
    size_t first_kept = message->n_prepare;
    for (size_t s = message->n_prepare; s-- > 0;) {
        Bundle__Step *step = message->prepare[s];
        const struct parameter *parameters = plan->prepare.items[s].launch->parameters.items;
        bool is_kept = false;
        for (size_t i = 0; i < step->n_arguments; i++) {
            const uint32_t buffer = step->arguments[i]->index;
            is_kept |= parameters[i].is_written && is_needed[buffer] &&
                       is_loaded(message->buffers[buffer]);
        }
        if (is_kept) {
            mark_buffers(step, is_needed);
            message->prepare[--first_kept] = step;
        }
    }
    message->prepare += first_kept;
    message->n_prepare -= first_kept;
}

void borrow_buffers(struct shared *shared, uint32_t form, int position, const struct plan *plan,
                    Bundle__Plan *message)
{
    struct arena *arena = shared->arena;
    const uint64_t *hashes = hash_contents(arena, position, plan, message);
    bool *is_needed = arena_array(arena, message->n_buffers, sizeof *is_needed);
    for (size_t s = 0; s < message->n_run; s++)
        mark_buffers(message->run[s], is_needed);
    for (uint32_t i = 0; i < message->n_buffers; i++) {
        Bundle__Buffer *buffer = message->buffers[i];
        if (!is_loaded(buffer))
            continue;
        bool is_new = false;
        struct holder *holder = memo_lookup(arena, &shared->holders, &hashes[i], sizeof hashes[i],
                                            sizeof *holder, &is_new);
        if (holder->exists && holder->form < form) {
            buffer->kind = BUNDLE__BUFFER_KIND__BUFFER_BORROWED;
            buffer->form = holder->form;
            buffer->index = holder->buffer;
        } else if (!holder->exists && is_needed[i]) {
            *holder = (struct holder){true, form, i};
        }
    }
    drop_needless_steps(plan, message, is_needed);
}
