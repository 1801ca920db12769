#include "provider/session/report.h"

#include "provider/graph/obstacles.h"

static bool is_declined(const struct node *node)
{
    return node->obstacle && !node->is_assigned;
}

/* Marks the later nodes that were declined and have the same operator, and counts them. */
static size_t mark_alike(const struct graph *g, size_t first, bool *is_repeat)
{
    const struct node *node = &g->nodes[first];
    size_t count = 0;
    for (size_t i = first + 1; i < g->node_count; i++) {
        if (is_declined(&g->nodes[i]) && strcmp(g->nodes[i].op_type, node->op_type) == 0 &&
            strcmp(g->nodes[i].domain, node->domain) == 0) {
            is_repeat[i] = true;
            count++;
        }
    }
    return count;
}

/* Each operator gets one warning. Its other nodes are listed at the level of information. */
void report_claims(const struct scope *s, const struct graph *g, size_t piece_count,
                   const char *device)
{
    bool *is_repeat = NEW(s, bool, g->node_count);
    size_t taken = 0;
    size_t declined = 0;
    for (size_t i = 0; i < g->node_count; i++) {
        const struct node *node = &g->nodes[i];
        taken += !node->obstacle;
        declined += is_declined(node);
        if (!is_declined(node))
            continue;
        const size_t others = is_repeat[i] ? 0 : mark_alike(g, i, is_repeat);
        ort_log(s->ort, is_repeat[i] ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_WARNING,
                "declined node '%s' (%s)%s: %s", node->name, operator_name(s, node),
                others ? scope_printf(s, " and %zu more of that operator", others) : "",
                node->obstacle);
    }
    if (taken + declined > 0)
        ort_log(s->ort, ORT_LOGGING_LEVEL_INFO, "took %zu of %zu nodes, in %zu piece%s, for %s",
                taken, taken + declined, piece_count, piece_count == 1 ? "" : "s", device);
}
