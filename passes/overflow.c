/* The option `keep_fp32`, and the run-time faults that tell the user to give it. */
#include "passes/halves.h"

#include "base/glob.h"
#include "base/writer.h"
#include "passes/pipeline.h"

#include <string.h>

enum {
    MOST_NAMES_SHOWN = 6
};

/* A copy that a pass has made may have no origin, and then only "*" matches it. */
static bool came_from(const struct node *node, const char *glob)
{
    for (int i = 0; i < node->origins.count; i++) {
        if (glob_matches(glob, node->origins.items[i]))
            return true;
    }
    return strcmp(glob, "*") == 0;
}

static bool names_a_node(const struct form_list *forms, const char *glob)
{
    for (int i = 0; i < forms->count; i++) {
        const struct graph *g = forms->items[i].graph;
        for (int n = 0; g && n < g->nodes.count; n++)
            if (came_from(g->nodes.items[n], glob))
                return true;
    }
    return false;
}

bool check_kept_nodes(const struct form_list *forms, const struct pass_options *options,
                      struct error *err)
{
    for (int i = 0; i < options->kept_in_fp32.count; i++) {
        const char *glob = options->kept_in_fp32.items[i];
        if (names_a_node(forms, glob))
            continue;
        error_format(err,
                     "`keep_fp32` '%s' matches no node that computes; it must match a "
                     "whole name, as '*/attention/*' does, and `dump_ir` lists the names",
                     glob);
        err->about = (struct concern){.option = "keep_fp32", .subject = glob};
        return false;
    }
    return true;
}

bool is_kept_in_fp32(const struct pass_options *options, const struct node *node)
{
    for (int i = 0; i < options->kept_in_fp32.count; i++) {
        if (came_from(node, options->kept_in_fp32.items[i]))
            return true;
    }
    return false;
}

static const char *option_for(struct arena *arena, const char *name)
{
    struct writer w = {.arena = arena};
    writer_append(&w, "keep-fp32=");
    while (*name) {
        const size_t plain = strcspn(name, "*?[\\");
        writer_printf(&w, "%.*s", (int)plain, name);
        name += plain;
        if (*name)
            writer_printf(&w, "\\%c", *name++);
    }
    return writer_text(&w);
}

/* The whole kernel is kept, whichever of its nodes the option names. */
static const char *name_nodes(struct arena *arena, const struct node *node)
{
    const int count = node->origins.count;
    struct writer w = {.arena = arena};
    writer_printf(&w, "node '%s'", node->origins.items[0]);
    for (int i = 1; i < count && i < MOST_NAMES_SHOWN; i++)
        writer_printf(&w, "%s'%s'", i == 1 ? " (fused with " : ", ", node->origins.items[i]);
    writer_append(&w, count > MOST_NAMES_SHOWN ? ", ...)" : count > 1 ? ")" : "");
    return writer_text(&w);
}

int add_overflow_fault(struct graph *g, const struct node *node)
{
    const bool has_name = node->origins.count > 0;
    const char *message =
        arena_printf(g->arena, "%s: a number is too large for float16 (over 65,504)",
                     has_name ? name_nodes(g->arena, node) : "a copy");
    const char *option = has_name ? option_for(g->arena, node->origins.items[0]) : "keep-fp32=*";
    return 1 + graph_add_fault_with_option(g, message, option);
}
