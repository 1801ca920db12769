/* Every node gets a stage. Stage 0 runs its declined nodes and then its group, stage 1 does the
 * same, and so on. So a declined node that uses a group's output belongs to a later stage. */
#include "provider/graph/partition.h"

static size_t position(const struct graph *g, const struct node *node)
{
    return (size_t)(node - g->nodes);
}

static const struct node *producer_of(const struct node *node, size_t use)
{
    return node->uses[use] ? node->uses[use]->producer : NULL;
}

static size_t stages_between(const struct node *producer, const struct node *user)
{
    return !producer->obstacle && user->obstacle ? 1 : 0;
}

static void stage_early(const struct graph *g, size_t *stages)
{
    for (size_t n = 0; n < g->node_count; n++) {
        const struct node *node = &g->nodes[n];
        stages[n] = 0;
        for (size_t i = 0; i < node->use_count; i++) {
            const struct node *producer = producer_of(node, i);
            const size_t least =
                producer ? stages[position(g, producer)] + stages_between(producer, node) : 0;
            stages[n] = least > stages[n] ? least : stages[n];
        }
    }
}

/* Moves each node up to the first that needs it. The dequantisation of a weight thus joins the
 * group of its product, where it can be fused. */
static void stage_late(const struct graph *g, size_t *stages, size_t *latest)
{
    for (size_t n = 0; n < g->node_count; n++)
        latest[n] = SIZE_MAX;
    for (size_t n = g->node_count; n-- > 0;) {
        const struct node *node = &g->nodes[n];
        if (!node->obstacle && latest[n] != SIZE_MAX)
            stages[n] = latest[n];
        for (size_t i = 0; i < node->use_count; i++) {
            const struct node *producer = producer_of(node, i);
            if (!producer)
                continue;
            const size_t most = stages[n] - stages_between(producer, node);
            if (most < latest[position(g, producer)])
                latest[position(g, producer)] = most;
        }
    }
}

static bool is_tensor(const struct value *value)
{
    return ort_element_codes(value->element).clonx != 0;
}

/* Returns whether the node was taken until now. */
static bool decline(const struct scope *s, struct node *node, const struct value *value,
                    const char *fault)
{
    if (!node || node->obstacle)
        return false;
    node->obstacle = scope_printf(s,
                                  "'%s' would have to pass between the provider and ONNX "
                                  "Runtime, and %s",
                                  value->name, fault);
    return true;
}

static bool decline_at_borders(const struct scope *s, const struct graph *g, const size_t *stages,
                               bool needs_ranks)
{
    static const char no_tensor[] = "it is no tensor of a type that can";
    bool has_declined = false;
    for (size_t n = 0; n < g->node_count; n++) {
        struct node *node = &g->nodes[n];
        for (size_t i = 0; i < node->use_count; i++) {
            const struct value *value = node->uses[i];
            struct node *producer = value ? value->producer : NULL;
            if (!value || value->is_constant ||
                (producer && !producer->obstacle && !node->obstacle &&
                 stages[position(g, producer)] == stages[n]))
                continue;
            if (!is_tensor(value)) {
                has_declined |= decline(s, producer, value, no_tensor);
                has_declined |= decline(s, node, value, no_tensor);
            } else if (needs_ranks && value->shape.rank == UNKNOWN_RANK) {
                has_declined |= decline(s, node, value, "its rank is not known");
            }
        }
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i] && node->outputs[i]->is_output && !is_tensor(node->outputs[i]))
                has_declined |= decline(s, node, node->outputs[i], no_tensor);
    }
    return has_declined;
}

static void list_inputs(const struct graph *g, struct group *group, const bool *is_inside,
                        bool *is_listed)
{
    for (size_t n = 0; n < group->node_count; n++) {
        for (size_t i = 0; i < group->nodes[n]->use_count; i++) {
            struct value *value = group->nodes[n]->uses[i];
            if (!value || is_listed[value - g->values] ||
                (value->producer && is_inside[position(g, value->producer)]))
                continue;
            is_listed[value - g->values] = true;
            if (value->is_constant)
                group->constants[group->constant_count++] = value;
            else
                group->inputs[group->input_count++] = value;
        }
    }
}

static void list_outputs(const struct graph *g, struct group *group, const bool *is_inside,
                         bool *is_used_outside)
{
    for (size_t n = 0; n < g->node_count; n++)
        for (size_t i = 0; !is_inside[n] && i < g->nodes[n].use_count; i++)
            if (g->nodes[n].uses[i])
                is_used_outside[g->nodes[n].uses[i] - g->values] = true;
    for (size_t n = 0; n < group->node_count; n++) {
        for (size_t i = 0; i < group->nodes[n]->output_count; i++) {
            struct value *value = group->nodes[n]->outputs[i];
            if (value && is_tensor(value) &&
                (value->is_output || is_used_outside[value - g->values]))
                group->outputs[group->output_count++] = value;
        }
    }
}

struct group group_of(const struct scope *s, const struct graph *g, struct node **nodes,
                      size_t count)
{
    bool *is_inside = NEW(s, bool, g->node_count);
    size_t uses = 0;
    size_t outputs = 0;
    for (size_t n = 0; n < count; n++) {
        is_inside[position(g, nodes[n])] = true;
        uses += nodes[n]->use_count;
        outputs += nodes[n]->output_count;
    }
    struct group group = {nodes, count, .inputs = NEW(s, struct value *, uses),
                          .constants = NEW(s, struct value *, uses),
                          .outputs = NEW(s, struct value *, outputs)};
    list_inputs(g, &group, is_inside, NEW(s, bool, g->value_count));
    list_outputs(g, &group, is_inside, NEW(s, bool, g->value_count));
    return group;
}

struct groups partition(const struct scope *s, struct graph *g, bool needs_ranks)
{
    size_t *stages = NEW(s, size_t, g->node_count);
    size_t *latest = NEW(s, size_t, g->node_count);
    do {
        stage_early(g, stages);
        stage_late(g, stages, latest);
    } while (decline_at_borders(s, g, stages, needs_ranks));

    size_t stage_count = 0;
    for (size_t n = 0; n < g->node_count; n++)
        stage_count = stages[n] < stage_count ? stage_count : stages[n] + 1;
    struct groups groups = {NEW(s, struct group, stage_count), 0};
    struct node **members = NEW(s, struct node *, g->node_count);
    for (size_t stage = 0; stage < stage_count; stage++) {
        size_t count = 0;
        for (size_t n = 0; n < g->node_count; n++)
            if (stages[n] == stage && !g->nodes[n].obstacle)
                members[count++] = &g->nodes[n];
        if (count > 0)
            groups.items[groups.count++] = group_of(s, g, members, count);
        members += count;
    }
    return groups;
}
