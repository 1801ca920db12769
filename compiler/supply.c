/* Answers one request for a bundle: from the cache if it can, and otherwise by compiling. */
#include "compiler/supplier.h"

#include "compiler/cache/entry.h"
#include "compiler/call.h"
#include "frontend/files/tensor.h"

#include <stdlib.h>
#include <string.h>

struct supply {
    clonx_supply base;
    struct supplier *supplier;
    struct digest key;
    bool is_early;
    struct arena arena; /* holds the entry */
    clonx_diagnostic *failure;
};

struct order {
    const clonx_request *request;
    struct supply *supply;
    struct device_traits device;
    bool has_read_files; /* which are not held, so the key does not cover them */
};

/* Whoever names targets gets those, whatever the device. */
static void aim_at_device(struct order *order, struct compilation *c)
{
    const clonx_request *request = order->request;
    struct codegen_options *options = &c->options.codegen;
    if (request->plan && options->targets.count == 0)
        list_push(c->arena, &options->targets, request->plan);
    if (!request->device || options->targets.count > 0)
        return;
    order->device = (struct device_traits){
        .name = request->device,
        .kind = strcmp(request->kind, "gpu") == 0   ? GPU_DEVICE
                : strcmp(request->kind, "cpu") == 0 ? CPU_DEVICE
                                                    : ANY_DEVICE,
        .family = request->family,
        .matrix_units = request->matrix_units,
        .vector_width = (int)request->vector_width,
    };
    options->device = &order->device;
    options->best_plan_only = !request->all_plans;
}

static bool start_order(struct compilation *c, void *context)
{
    struct order *order = context;
    const struct supplier *s = order->supply->supplier;
    c->model = s->model;
    c->options = s->options;
    c->tuning = s->tuning;
    c->reloadable_bytes = order->request->reloadable_bytes;
    if (order->request->is_sequel)
        c->options.listener.on_notice = NULL;
    c->model.has_read_files = &order->has_read_files;
    if (c->options.frontend.prelude) {
        struct onnx_source *pre = arena_copy(c->arena, c->options.frontend.prelude, sizeof *pre);
        pre->has_read_files = &order->has_read_files;
        c->options.frontend.prelude = pre;
    }
    aim_at_device(order, c);
    return compilation_check_targets(c);
}

static struct digest key_for(struct compilation *c, const struct order *order)
{
    const struct codegen_options *options = &c->options.codegen;
    struct digest key = order->supply->supplier->key;
    digest_add_text(c->arena, &key, order->request->plan);
    digest_add_number(c->arena, &key, (int64_t)c->reloadable_bytes);
    if (options->device) {
        digest_add_text(c->arena, &key, options->device->name);
        digest_add_text(c->arena, &key, options->device->family);
        digest_add_text(c->arena, &key, options->device->matrix_units);
        digest_add_number(c->arena, &key, options->device->kind);
        digest_add_number(c->arena, &key, options->device->vector_width);
        digest_add_number(c->arena, &key, options->best_plan_only);
    }
    return key;
}

static bool check_files(struct compilation *c, const struct order *order, bool trusts_times)
{
    const char *change = find_change(c->arena, &order->supply->supplier->held, trusts_times);
    return !change || error_set_as(c->err, ERROR_IO, "%s", change);
}

/* A file that changed meanwhile would put another model's bundle under this one's key. */
static bool compile_entry(struct compilation *c, struct order *order, struct digest key,
                          struct arena *kept, struct bytes *bytes)
{
    struct entry_parts parts = {0};
    const bool is_compiled = compilation_run(c, &parts.bundle);
    if (!check_files(c, order, false) || !is_compiled)
        return false;
    parts.notices = c->told;
    find_stored_tensors(c->arena, &c->model, &parts.tensors);
    if (c->options.frontend.prelude)
        find_stored_tensors(c->arena, c->options.frontend.prelude, &parts.tensors);
    *bytes = entry_encode(kept, c->arena, key, &order->supply->supplier->held, &parts);
    return true;
}

/* The early request has had the notices. */
static bool take_early_answer(struct supply *supply)
{
    struct supply *early = atomic_exchange(&supply->supplier->early, NULL);
    const bool serves = early && is_same_digest(early->key, supply->key);
    if (serves) {
        supply->base = early->base;
        supply->arena = early->arena;
        early->arena = (struct arena){0};
    }
    free_supply(early);
    return serves;
}

static bool fill_order(struct compilation *c, void *context)
{
    struct order *order = context;
    struct supply *supply = order->supply;
    const clonx_request *request = order->request;
    const struct held_files *held = &supply->supplier->held;
    const char *folder = request->cache_dir;
    const struct digest key = supply->key = key_for(c, order);
    struct arena kept = {.heap = c->arena->heap};
    struct entry entry;
    if (!check_files(c, order, true))
        return false;
    if (take_early_answer(supply))
        return true;
    const bool is_hit =
        folder && !c->options.dump_ir && entry_load(&kept, folder, key, held, &entry);
    if (is_hit) {
        compilation_report_notices(c, &entry.notices);
        compilation_report_progress(c, CLONX_WRITING, NULL, NULL);
    } else {
        struct bytes bytes;
        if (!compile_entry(c, order, key, &kept, &bytes))
            return false;
        const bool is_sound = entry_decode(&kept, key, held, bytes, &entry);
        ensure(c->arena, is_sound);
        if (folder && !order->has_read_files && bytes.size <= request->cache_limit)
            entry_store(c->arena, folder, key, bytes);
    }
    supply->base.pieces = entry.pieces.items;
    supply->base.piece_count = (uint64_t)entry.pieces.count;
    supply->base.from_cache = is_hit;
    supply->arena = arena_detach(&kept);
    return true;
}

static const char *check_supply(const clonx_supply *supply)
{
    return find_change(&(struct arena){0}, &((const struct supply *)supply)->supplier->held, true);
}

void free_supply(struct supply *supply)
{
    if (!supply)
        return;
    arena_free(&supply->arena);
    clonx_compiler_free(supply->failure);
    free(supply);
}

static void release_supply(clonx_supply *base)
{
    struct supply *supply = (struct supply *)base;
    struct supplier *supplier = supply->supplier;
    if (supply->is_early && !supply->failure) {
        free_supply(atomic_exchange(&supplier->early, supply));
        return;
    }
    evict_held(&supplier->held);
    free_supply(supply);
}

clonx_supply *supply_bundle(clonx_supplier *supplier, const clonx_request *given)
{
    /* libclonx may be of another version. */
    clonx_request request = {0};
    memcpy(&request, given, given->size < sizeof request ? (size_t)given->size : sizeof request);
    struct supply *supply = malloc(sizeof *supply);
    if (!supply)
        return NULL;
    *supply = (struct supply){
        .base = {sizeof supply->base, .check = check_supply, .release = release_supply},
        .supplier = (struct supplier *)supplier,
        .is_early = request.is_early};
    supply->failure =
        perform_call(start_order, fill_order, &(struct order){&request, .supply = supply});
    if (supply->failure) {
        const struct listener *listener = &supply->supplier->options.listener;
        supply->base.code = supply->failure->code;
        supply->base.message = supply->failure->message;
        if (listener->on_notice)
            listener->on_notice(listener->context, supply->failure);
    }
    return &supply->base;
}
