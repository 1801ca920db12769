#include "codegen/codegen.h"

#include "base/writer.h"
#include "codegen/bundle/manifest.h"
#include "codegen/plan/choice.h"

bool codegen_check_options(const struct codegen_options *options, struct arena *arena,
                           struct error *err)
{
    struct writer known = {.arena = arena};
    for (int i = 0; i < target_count; i++)
        writer_printf(&known, "%s%s", i > 0 ? ", " : "", targets[i].name);
    for (int i = 0; i < options->targets.count; i++) {
        if (!find_target(options->targets.items[i]))
            return error_set(err, "there is no target '%s'; choose from %s",
                             options->targets.items[i], writer_text(&known));
    }
    return true;
}

bool codegen_write_bundle(const struct form_list *forms, const struct codegen_options *options,
                          struct pieces *bundle, struct error *err)
{
    struct graph *first = first_graph(forms);
    if (!codegen_check_options(options, first->arena, err))
        return false;
    const struct plan_list chosen = choose_plans(first, options);
    struct manifest manifest = {0};
    for (int i = 0; i < forms->count; i++) {
        struct graph *g = forms->items[i].graph;
        if (!g)
            continue;
        const struct plan_list plans =
            g == first ? chosen : match_plans(g, manifest.forms.count, options, chosen);
        if (!add_to_manifest(&manifest, forms, &forms->items[i], plans.items, plans.count, err))
            return false;
    }
    *bundle = lay_out_bundle(first->arena, &manifest);
    return true;
}
