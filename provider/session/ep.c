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
    struct store store;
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

/* The position of each name among a fused node's inputs, or among its outputs. */
static size_t *find_slots(const struct scope *s, const char **names, size_t count,
                          struct value *const *values, size_t value_count)
{
    size_t *slots = NEW(s, size_t, count);
    for (size_t i = 0; i < count; i++) {
        while (slots[i] < value_count && strcmp(values[slots[i]]->name, names[i]) != 0)
            slots[i]++;
        if (slots[i] == value_count)
            scope_fail(s, ort_error(s->ort, ORT_FAIL, "a fused node lacks '%s'", names[i]));
    }
    return slots;
}

/* The names are those of the bundle's ports. */
static void connect(const struct scope *s, struct piece *piece, const struct node *fused,
                    const char **inputs, const char **outputs)
{
    const struct scope lasting = scope_into(s, &piece->pool);
    piece->input_slots =
        find_slots(&lasting, inputs, piece->input_count, fused->uses, fused->input_count);
    piece->output_slots =
        find_slots(&lasting, outputs, piece->output_count, fused->outputs, fused->output_count);
}

static const char **list_value_names(const struct scope *s, struct value *const *values,
                                     size_t count)
{
    const char **names = NEW(s, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = values[i] ? values[i]->name : "";
    return names;
}

static void load_context(const struct scope *s, const struct call *call, const struct node *node,
                         const struct node *fused)
{
    struct piece *piece = piece_create(s, &call->ep->settings);
    *call->info = as_compute_info(piece);
    read_context(s, piece, node, call->graph);
    piece->input_count = node->input_count;
    piece->output_count = node->output_count;
    connect(s, piece, fused, list_value_names(s, node->uses, node->input_count),
            list_value_names(s, node->outputs, node->output_count));
}

static void load_claimed(const struct scope *s, const struct call *call, const struct node *node,
                         const struct node *fused)
{
    struct ep *ep = call->ep;
    struct piece *piece = redeem_claim(&ep->claims, node);
    if (!piece)
        scope_fail(s, ort_error(s->ort, ORT_FAIL, "node '%s' was not claimed", node->name));
    *call->info = as_compute_info(piece);
    const struct source *source = &piece->source;
    piece->input_count = source->input_count;
    piece->output_count = source->output_count;
    connect(s, piece, fused, list_port_names(s, source->inputs, source->input_count),
            list_port_names(s, source->outputs, source->output_count));
    if (!source_has_ranks(source))
        return;
    if (ep->settings.writes_context)
        *call->context = write_context(s, piece, fused->name, call->graph, ep->piece_count);
    piece_open(s, piece);
}

/* ONNX Runtime releases the piece once it is in `info`, even if the rest fails. */
static void load_piece(const struct scope *s, void *context)
{
    const struct call *call = context;
    const struct node *first = read_graph(s, call->graph).nodes;
    const struct node *fused = read_lone_node(s, call->fused).nodes;
    (is_our_context(s, first) ? load_context : load_claimed)(s, call, first, fused);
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
    const struct ep *ep = (struct ep *)base;
    TRY(devices_check_process(ep->allocators->devices));
    return watcher_begin(ep->settings.watcher, options);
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
    ep->store = (struct store){.pool = &ep->pool};
    ep->settings =
        (struct settings){&ep->ort, .memory = ep->allocators->memory, .store = &ep->store};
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
