#include "codegen/codegen.h"

#include "codegen/bundle/manifest.h"
#include "codegen/plan/choice.h"
#include "ir/writer.h"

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

bool codegen_write_bundle(struct graph *g, const struct codegen_options *options, FILE *out,
                          struct error *err)
{
    if (!codegen_check_options(options, g->arena, err))
        return false;
    const struct plan_list plans = choose_plans(g, options);
    struct manifest manifest;
    return build_manifest(g, plans.items, plans.count, &manifest, err) &&
           write_bundle(g->arena, &manifest, out, err);
}
