#include "codegen/codegen.h"

#include "base/writer.h"
#include "codegen/bundle/manifest.h"
#include "codegen/bundle/trials.h"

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
                          const struct pass_observer *observers, struct pieces *bundle,
                          struct error *err)
{
    struct arena *arena = first_graph(forms)->arena;
    if (!codegen_check_options(options, arena, err))
        return false;
    struct manifest manifest = {0};
    struct plan_list first = {0};
    for (int i = 0; i < forms->count; i++) {
        const struct form *form = &forms->items[i];
        struct planning p = {form->graph, manifest.forms.count, options,
                             observers ? &observers[i] : NULL, .err = err};
        if (!form->graph)
            continue;
        if (!(p.form == 0 ? choose_plans(&p) : match_plans(&p, &first)) ||
            !add_to_manifest(&manifest, forms, form, p.plans.items, p.plans.count, err))
            return false;
        if (p.form == 0)
            add_trials(form->graph, &p.plans, manifest.forms.items[0]);
        first = p.form == 0 ? p.plans : first;
    }
    *bundle = lay_out_bundle(arena, &manifest);
    return true;
}
