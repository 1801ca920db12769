/* Opens a supplier: copies the options, holds the files, and makes the key of both. */
#include "compiler/supplier.h"

#include "compiler/call.h"
#include "compiler/identity.h"

#include <stddef.h>
#include <string.h>

_Static_assert(sizeof(clonx_compile_options) ==
                   offsetof(clonx_compile_options, feed_count) + sizeof(uint64_t),
               "take_options() must add each new option to the key");

struct opening {
    const clonx_source *model;
    const clonx_compile_options *options;
    clonx_supplier **result;
    struct listener listener; /* the application's, which a call replaces with its own */
};

struct intake {
    struct arena *arena;
    struct digest *key;
};

static const char *copy_text(struct arena *arena, const char *text)
{
    return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}

static void take_text(const struct intake *in, const char **text)
{
    *text = copy_text(in->arena, *text);
    digest_add_text(in->arena, in->key, *text);
}

static void take_numbers(const struct intake *in, const int64_t *numbers, int count)
{
    digest_add(in->arena, in->key, numbers, (size_t)count * sizeof *numbers);
}

static void take_shape(const struct intake *in, struct shape_option *shape)
{
    take_text(in, &shape->input);
    take_numbers(in, shape->dims, shape->rank);
}

static void take_dim(const struct intake *in, struct dim_option *dim)
{
    take_text(in, &dim->name);
    take_numbers(in, (int64_t[]){dim->min, dim->typical, dim->max}, 3);
}

static void take_binding(const struct intake *in, struct host_tensor *tensor)
{
    take_text(in, &tensor->name);
    digest_add_number(in->arena, in->key, tensor->type);
    take_numbers(in, tensor->dims, tensor->rank);
    digest_add(in->arena, in->key, tensor->data, host_tensor_bytes(tensor));
}

static void take_length(const struct intake *in, struct length_option *length)
{
    take_text(in, &length->input);
    digest_add_number(in->arena, in->key, length->length);
}

static void take_state(const struct intake *in, struct state_rule *rule)
{
    take_text(in, &rule->output);
    take_text(in, &rule->input);
}

#define TAKE_EACH(take, list)                                                                      \
    digest_add_number(in->arena, in->key, (list).count);                                           \
    for (int i = 0; i < (list).count; i++)                                                         \
    take(in, &(list).items[i])

static void take_options(const struct intake *in, struct compile_options *options)
{
    TAKE_EACH(take_shape, options->frontend.shapes);
    TAKE_EACH(take_dim, options->frontend.dims);
    TAKE_EACH(take_binding, options->frontend.bindings);
    TAKE_EACH(take_text, options->frontend.fed_defaults);
    TAKE_EACH(take_length, options->frontend.lengths);
    TAKE_EACH(take_text, options->frontend.absent);
    TAKE_EACH(take_text, options->frontend.outputs);
    TAKE_EACH(take_text, options->frontend.forms);
    TAKE_EACH(take_text, options->passes.kept_in_fp32);
    TAKE_EACH(take_state, options->passes.state_rules);
    TAKE_EACH(take_text, options->codegen.targets);
    digest_add_number(in->arena, in->key, options->passes.precision);
    take_text(in, &options->tuning); /* which notices name */
    options->dump_ir = copy_text(in->arena, options->dump_ir);
    for (int i = 0; i < options->sources.count; i++) {
        struct onnx_source *source = &options->sources.items[i];
        *source = (struct onnx_source){.path = copy_text(in->arena, source->path)};
    }
}

static void take_source(const struct intake *in, struct onnx_source *source,
                        struct held_files *held)
{
    source->path = copy_text(in->arena, source->path);
    for (int i = 0; i < source->data_files.count; i++)
        source->data_files.items[i].location =
            copy_text(in->arena, source->data_files.items[i].location);
    hold_source(in->arena, source, held, in->key);
}

static void take_tuning(const struct intake *in, const struct tuning_file *tuning)
{
    char *text = cJSON_PrintUnformatted(tuning->root);
    if (!text)
        arena_exhausted(in->arena);
    arena_defer(in->arena, cJSON_free, text);
    digest_add_text(in->arena, in->key, text);
}

static bool start_opening(struct compilation *c, void *context)
{
    struct opening *opening = context;
    if (!compilation_start(c, opening->model, opening->options))
        return false;
    opening->listener = c->options.listener;
    return opening->result || compilation_refuse_null(c);
}

static bool open_supplier(struct compilation *c, void *context)
{
    const struct opening *opening = context;
    struct supplier *s = arena_alloc(c->arena, sizeof *s);
    const struct intake in = {c->arena, &s->key};
    digest_add_text(c->arena, &s->key, COMPILER_IDENTITY);
    take_options(&in, &c->options);
    if (!compilation_read_tuning(c))
        return false;
    if (c->tuning.root)
        take_tuning(&in, &c->tuning);
    take_source(&in, &c->model, &s->held);
    if (c->options.frontend.prelude) {
        struct onnx_source *pre = arena_copy(c->arena, c->options.frontend.prelude, sizeof *pre);
        digest_add_text(c->arena, &s->key, pre->path); /* which messages name */
        take_source(&in, pre, &s->held);
        c->options.frontend.prelude = pre;
    }
    s->base = (clonx_supplier){sizeof s->base, supply_bundle};
    s->model = c->model;
    s->options = c->options;
    s->options.listener = opening->listener;
    s->tuning = c->tuning;
    s->arena = arena_detach(c->arena);
    *opening->result = &s->base;
    return true;
}

clonx_diagnostic *clonx_supplier_open(const clonx_source *model,
                                      const clonx_compile_options *options,
                                      clonx_supplier **supplier)
{
    if (supplier)
        *supplier = NULL;
    return perform_call(start_opening, open_supplier,
                        &(struct opening){model, options, .result = supplier});
}

const char *clonx_supplier_file(const clonx_supplier *supplier, uint64_t index,
                                uint64_t checksum[2])
{
    const struct supplier *s = (const struct supplier *)supplier;
    if (!s || index >= (uint64_t)s->held.count)
        return NULL;
    const struct held_file *file = &s->held.items[index];
    if (checksum)
        memcpy(checksum, file->digest.words, sizeof file->digest.words);
    return file->path ? file->path : "";
}

void clonx_supplier_close(clonx_supplier *supplier)
{
    if (!supplier)
        return;
    free_supply(atomic_load(&((struct supplier *)supplier)->early));
    struct arena arena = ((struct supplier *)supplier)->arena;
    arena_free(&arena);
}
