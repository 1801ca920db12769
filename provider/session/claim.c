#include "provider/session/claim.h"

#include "provider/graph/obstacles.h"
#include "provider/piece/context.h"
#include "provider/session/report.h"

/* One attempt to compile a group. */
struct trial {
    const struct graph *g;
    const struct group *group;
    struct piece *piece;
    struct refusal refusal;
};

static void export_and_compile(const struct scope *s, void *context)
{
    struct trial *trial = context;
    struct piece *piece = trial->piece;
    piece->source = export_group(s, &piece->pool, piece->settings->store, trial->g, trial->group);
    if (source_has_ranks(&piece->source) && piece->source.output_count > 0)
        trial->refusal = piece_try(s, piece);
}

static const char *copy_text(const struct scope *s, const char *text)
{
    return text ? scope_printf(s, "%s", text) : NULL;
}

DEFINE_RELEASE(release_status, Status)

/* The refusal outlasts the piece. */
static struct refusal try_group(const struct scope *s, const struct graph *g,
                                const struct group *group, struct piece *piece)
{
    struct trial trial = {g, group, .piece = piece};
    OrtStatus *status = scope_run(s->ort, export_and_compile, &trial);
    if (status && s->api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED) {
        scope_defer(s, release_status, status);
        return (struct refusal){s->api->GetErrorMessage(status), NULL};
    }
    must(s, status);
    return (struct refusal){copy_text(s, trial.refusal.reason), copy_text(s, trial.refusal.node)};
}

static struct claim *add_claim(const struct scope *s, const struct settings *settings,
                               const struct group *group, struct claim **claims)
{
    struct piece *piece = piece_create(s, settings);
    struct claim *claim = malloc(sizeof *claim + group->node_count * sizeof *claim->ids);
    if (!claim) {
        piece_destroy(piece);
        scope_fail(s, ort_out_of_memory(s->ort));
    }
    *claim = (struct claim){*claims, piece, group->node_count};
    for (size_t i = 0; i < group->node_count; i++)
        claim->ids[i] = group->nodes[i]->id;
    return *claims = claim;
}

static struct piece *unlink_claim(struct claim **link)
{
    struct claim *claim = *link;
    struct piece *piece = claim->piece;
    *link = claim->next;
    free(claim);
    return piece;
}

void drop_claims(struct claim **claims)
{
    while (*claims)
        piece_destroy(unlink_claim(claims));
}

struct piece *redeem_claim(struct claim **claims, const struct node *node)
{
    for (; *claims; claims = &(*claims)->next)
        for (size_t i = 0; i < (*claims)->node_count; i++)
            if ((*claims)->ids[i] == node->id)
                return unlink_claim(claims);
    return NULL;
}

static bool is_for(const struct claim *claim, const struct group *group)
{
    for (size_t i = 0; claim->node_count == group->node_count && i < group->node_count; i++)
        if (claim->ids[i] != group->nodes[i]->id)
            return false;
    return claim->node_count == group->node_count;
}

static void drop_outdated(struct claim **link, struct groups groups)
{
    while (*link) {
        bool is_wanted = false;
        for (size_t i = 0; i < groups.count; i++)
            is_wanted = is_wanted || is_for(*link, &groups.items[i]);
        if (is_wanted)
            link = &(*link)->next;
        else
            piece_destroy(unlink_claim(link));
    }
}

/* The nodes of a subgraph are named after their parent, as are those that the compiler makes. */
static struct node *find_culprit(const struct group *group, const char *name)
{
    struct node *best = NULL;
    for (size_t i = 0; name && i < group->node_count; i++) {
        const size_t length = strlen(group->nodes[i]->name);
        if (strncmp(name, group->nodes[i]->name, length) == 0 &&
            (!name[length] || name[length] == '/') && (!best || length > strlen(best->name)))
            best = group->nodes[i];
    }
    return best;
}

/* Blames the last node of the shortest start of the group that is refused. */
static struct node *bisect(const struct scope *s, const struct settings *settings,
                           const struct graph *g, const struct group *group,
                           struct refusal *refusal, struct claim **claims)
{
    size_t accepted = 0;
    size_t refused = group->node_count;
    while (refused - accepted > 1) {
        const struct group start = group_of(s, g, group->nodes, (accepted + refused) / 2);
        const struct refusal own =
            try_group(s, g, &start, add_claim(s, settings, &start, claims)->piece);
        piece_destroy(unlink_claim(claims));
        *(own.reason ? &refused : &accepted) = start.node_count;
        *refusal = own.reason ? own : *refusal;
    }
    return group->nodes[refused - 1];
}

/* The compiler's message starts with the file and the node, which the log names already. */
static const char *without_node(const struct scope *s, const char *reason, const struct node *node)
{
    const char *lead = scope_printf(s, "node '%s' (%s): ", node->name, node->op_type);
    return strstr(reason, lead) ? strstr(reason, lead) + strlen(lead) : reason;
}

/* Returns false if it gave a node an obstacle instead. */
static bool claim_group(const struct scope *s, const struct settings *settings,
                        const struct graph *g, const struct group *group, struct claim **claims)
{
    for (const struct claim *claim = *claims; claim; claim = claim->next)
        if (is_for(claim, group))
            return true;
    if (group->output_count == 0) {
        for (size_t i = 0; i < group->node_count; i++)
            group->nodes[i]->obstacle = "nothing uses its result";
        return false;
    }
    struct refusal refusal = try_group(s, g, group, add_claim(s, settings, group, claims)->piece);
    if (!refusal.reason)
        return true;
    piece_destroy(unlink_claim(claims));
    struct node *culprit = find_culprit(group, refusal.node);
    if (!culprit)
        culprit = bisect(s, settings, g, group, &refusal, claims);
    culprit->obstacle = without_node(s, refusal.reason, culprit);
    return false;
}

static struct groups claim_groups(const struct scope *s, const struct settings *settings,
                                  struct graph *g, struct claim **claims)
{
    for (;;) {
        const struct groups groups = partition(s, g, settings->writes_context);
        drop_outdated(claims, groups);
        size_t done = 0;
        while (done < groups.count && claim_group(s, settings, g, &groups.items[done], claims))
            done++;
        if (done == groups.count)
            return groups;
    }
}

/* ONNX Runtime offers a subgraph before the graph around it, and a node can be taken only if its
 * subgraphs are still whole. */
static bool is_left_to_parent(const struct scope *s, const struct settings *settings,
                              const OrtNode *parent, const OrtGraph *handle)
{
    struct graph lone = read_lone_node(s, parent);
    find_obstacles(s, &lone, handle, settings->device->has_float64);
    return !lone.nodes[0].obstacle;
}

/* The oldest release shows no parent, so this is the only sign of a subgraph there. */
static bool captures(const struct graph *g)
{
    for (size_t i = 0; i < g->value_count; i++)
        if (g->values[i].is_captured)
            return true;
    return false;
}

static void fuse(const struct scope *s, OrtEpGraphSupportInfo *support, struct node *const *nodes,
                 size_t count, bool has_own_weights)
{
    const OrtNodeFusionOptions options = {OLDEST_RELEASE, has_own_weights};
    const OrtNode **handles = NEW(s, const OrtNode *, count);
    for (size_t i = 0; i < count; i++)
        handles[i] = nodes[i]->handle;
    must(s, s->ort->ep->EpGraphSupportInfo_AddNodesToFuse(support, handles, count, &options));
}

void claim_graph(const struct scope *s, const struct settings *settings, const OrtGraph *handle,
                 OrtEpGraphSupportInfo *support, bool has_fused, struct claim **claims)
{
    const OrtNode *parent = NULL;
    must(s, s->api->Graph_GetParentNode(handle, &parent));
    if (parent && is_left_to_parent(s, settings, parent, handle))
        return;
    struct graph g = read_graph(s, handle);
    if (s->ort->release < RELEASE_THAT_FUSES_SUBGRAPHS && (has_fused || parent || captures(&g))) {
        ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING,
                "declined the body of a branch, a loop or a function: ONNX Runtime can give those "
                "to a provider only from release 1.%d on",
                RELEASE_THAT_FUSES_SUBGRAPHS);
        return;
    }
    find_obstacles(s, &g, handle, settings->device->has_float64);
    const struct groups groups = claim_groups(s, settings, &g, claims);
    for (size_t i = 0; i < groups.count; i++)
        fuse(s, support, groups.items[i].nodes, groups.items[i].node_count, true);

    size_t piece_count = groups.count;
    for (struct node *node = g.nodes; node != g.nodes + g.node_count; node++) {
        if (!node->is_assigned && is_our_context(s, node)) {
            fuse(s, support, &node, 1, false);
            node->obstacle = NULL;
            piece_count++;
        }
    }
    report_claims(s, &g, piece_count, settings->device->name);
}
