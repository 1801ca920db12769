#include "provider/session/ep.h"

#include "provider/piece/context.h"
#include "provider/piece/run.h"
#include "provider/session/claim.h"
#include "provider/session/options.h"

struct ep {
    OrtEp base;
    struct ort ort;
    const struct allocators *allocators;
    struct settings settings;
    struct pool pool;
    struct claim *claims; /* of the graph that was offered last */
    size_t piece_count;   /* of those that have been fused */
};

/* The arguments of one of ONNX Runtime's calls. */
struct call {
    struct ep *ep;
    const OrtSessionOptions *options;
    const char *selector;
    const OrtGraph *graph;
    OrtEpGraphSupportInfo *support;
    const OrtNode *fused;
    OrtNodeComputeInfo **info;
    OrtNode **context;
};

static const char *get_name(const OrtEp *base)
{
    (void)base;
    return PROVIDER_NAME;
}

static void claim(const struct scope *s, void *context)
{
    const struct call *call = context;
    struct ep *ep = call->ep;
    claim_graph(s, &ep->settings, call->graph, call->support, ep->piece_count > 0, &ep->claims);
}

static OrtStatus *get_capability(OrtEp *base, const OrtGraph *graph, OrtEpGraphSupportInfo *support)
{
    struct ep *ep = (struct ep *)base;
    drop_claims(&ep->claims);
    OrtStatus *status =
        scope_run(&ep->ort, claim, &(struct call){ep, .graph = graph, .support = support});
    if (status)
        drop_claims(&ep->claims);
    return status;
}

static size_t find_slot(const struct scope *s, const char *name, struct value *const *values,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && strcmp(values[i]->name, name) == 0)
            return i;
    scope_fail(s, ort_error(s->ort, ORT_FAIL, "ONNX Runtime left '%s' out of a fused node", name));
}

/* The bundle's ports are those of the EPContext node if there is one, and else the source's. */
static void connect(const struct scope *s, struct piece *piece, const struct node *fused,
                    const struct node *context)
{
    const struct scope lasting = scope_into(s, &piece->pool);
    const struct source *source = &piece->source;
    piece->input_count = context ? context->input_count : source->input_count;
    piece->output_count = context ? context->output_count : source->output_count;
    piece->input_slots = NEW(&lasting, size_t, piece->input_count);
    piece->output_slots = NEW(&lasting, size_t, piece->output_count);
    for (size_t i = 0; i < piece->input_count; i++) {
        const char *name = !context           ? source->inputs[i].name
                           : context->uses[i] ? context->uses[i]->name
                                              : "";
        piece->input_slots[i] = find_slot(s, name, fused->uses, fused->input_count);
    }
    for (size_t i = 0; i < piece->output_count; i++) {
        const char *name = !context              ? source->outputs[i].name
                           : context->outputs[i] ? context->outputs[i]->name
                                                 : "";
        piece->output_slots[i] = find_slot(s, name, fused->outputs, fused->output_count);
    }
}

static void load_piece(const struct scope *s, void *context)
{
    const struct call *call = context;
    struct ep *ep = call->ep;
    const struct node *node = read_graph(s, call->graph).nodes;
    const struct node *fused = read_lone_node(s, call->fused).nodes;

    const bool is_context = is_our_context(s, node);
    struct piece *piece =
        is_context ? piece_create(&ep->settings) : redeem_claim(&ep->claims, node);
    if (!piece)
        scope_fail(s, is_context
                          ? ort_out_of_memory(s->ort)
                          : ort_error(s->ort, ORT_FAIL, "node '%s' was not claimed", node->name));
    /* ONNX Runtime releases it, even if the rest fails. */
    *call->info = as_compute_info(piece);
    if (is_context)
        read_context(s, piece, node, call->graph);
    connect(s, piece, fused, is_context ? node : NULL);
    if (!piece->bundle.data)
        return;
    if (ep->settings.writes_context)
        *call->context = write_context(s, piece, fused->name, call->graph, ep->piece_count);
    piece_open(s, piece);
}

static OrtStatus *compile(OrtEp *base, const OrtGraph **graphs, const OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **contexts)
{
    struct ep *ep = (struct ep *)base;
    for (size_t i = 0; i < count; i++, ep->piece_count++)
        TRY(scope_run(&ep->ort, load_piece,
                      &(struct call){ep, .graph = graphs[i], .fused = fused[i], .info = &infos[i],
                                     .context = &contexts[i]}));
    return NULL;
}

static void release_pieces(OrtEp *base, OrtNodeComputeInfo **infos, size_t count)
{
    (void)base;
    for (size_t i = 0; i < count; i++)
        piece_destroy((struct piece *)infos[i]);
}

static OrtStatus *begin_run(OrtEp *base, const OrtRunOptions *options)
{
    return watcher_begin(((struct ep *)base)->settings.watcher, options);
}

static OrtStatus *end_run(OrtEp *base, const OrtRunOptions *options, bool synchronise)
{
    (void)synchronise; /* a piece has ended when it returns */
    watcher_end(((struct ep *)base)->settings.watcher, options);
    return NULL;
}

static OrtStatus *create_allocator(OrtEp *base, const OrtMemoryInfo *info, OrtAllocator **allocator)
{
    const struct ep *ep = (struct ep *)base;
    return allocator_create(ep->allocators, info, ep->settings.device, allocator);
}

static void configure(const struct scope *s, void *context)
{
    const struct call *call = context;
    struct ep *ep = call->ep;
    ep->settings = (struct settings){&ep->ort, .memory = ep->allocators->memory};
    read_options(s, &ep->pool, call->options, ep->allocators->devices, call->selector,
                 &ep->settings);
    must(s, watcher_create(&ep->ort, &ep->settings.watcher));
}

OrtStatus *ep_create(const struct allocators *allocators, const OrtSessionOptions *options,
                     const OrtLogger *logger, const char *selector, OrtEp **result)
{
    struct ep *ep = malloc(sizeof *ep);
    if (!ep)
        return ort_out_of_memory(allocators->memory->ort);
    *ep = (struct ep){.base = {.ort_version_supported = OLDEST_RELEASE,
                               .GetName = get_name,
                               .GetCapability = get_capability,
                               .Compile = compile,
                               .ReleaseNodeComputeInfos = release_pieces,
                               .OnRunStart = begin_run,
                               .OnRunEnd = end_run,
                               .CreateAllocator = create_allocator},
                      .ort = *allocators->memory->ort,
                      .allocators = allocators};
    ep->ort.logger = logger;
    OrtStatus *status =
        scope_run(&ep->ort, configure, &(struct call){ep, options, .selector = selector});
    if (status)
        ep_destroy(&ep->base);
    *result = status ? NULL : &ep->base;
    return status;
}

void ep_destroy(OrtEp *base)
{
    struct ep *ep = (struct ep *)base;
    watcher_destroy(ep->settings.watcher);
    drop_claims(&ep->claims);
    memory_drop_idle(ep->allocators->memory);
    pool_release(&ep->pool, ep->ort.api);
    free(ep);
}
