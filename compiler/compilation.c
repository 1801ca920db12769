#include "compiler/compilation.h"

#include "ir/text.h"

#include <string.h>

void compilation_report_progress(struct compilation *c, int stage, const struct graph *g,
                                 const char *pass)
{
    const struct listener *listener = &c->options.listener;
    c->progress = (clonx_progress){sizeof c->progress, stage, g ? g->nodes.count : 0, pass};
    if (listener->on_progress)
        listener->on_progress(listener->context, &c->progress);
    arena_poll(c->arena);
}

/* Those about the tuning file name it already. The rest get the model's path only now, since the
 * cache may give them again for a copy of it. */
void compilation_report_notices(struct compilation *c, const struct notices *notices)
{
    const struct listener *listener = &c->options.listener;
    for (int i = 0; i < notices->list.count; i++) {
        const struct notice *notice = &notices->list.items[i];
        const bool names_file = notice->about.option && strcmp(notice->about.option, "tuning") == 0;
        const char *file = names_file ? NULL : c->model.path;
        const clonx_diagnostic diagnostic = {
            .size = sizeof diagnostic,
            .code = CLONX_NOTICE,
            .message =
                file ? arena_printf(c->arena, "%s: %s", file, notice->message) : notice->message,
            .node = notice->about.node,
            .option = notice->about.option,
            .subject = notice->about.subject,
        };
        list_push(c->arena, &c->told.list, *notice);
        if (listener->on_notice)
            listener->on_notice(listener->context, &diagnostic);
    }
}

bool compilation_fail(struct compilation *c)
{
    return c->model.path && error_wrap(c->err, "%s", c->model.path);
}

bool compilation_refuse_null(struct compilation *c)
{
    return error_set_as(c->err, ERROR_INVALID, "the place for the result is NULL");
}

static bool spares(struct compilation *c, const struct onnx_source *source, const char *path)
{
    if (source->path &&
        (is_same_file(source->path, path) || frontend_has_data_at(c->arena, source, path)))
        return error_set_as(
            c->err, ERROR_INVALID, "writing %s would overwrite %s%s; choose another path", path,
            is_same_file(source->path, path) ? "" : "external data of ", source->path);
    return true;
}

bool compilation_may_write(struct compilation *c, const char *path)
{
    if (!is_regular_file(path))
        return true;
    for (int i = 0; i < c->options.sources.count; i++)
        if (!spares(c, &c->options.sources.items[i], path))
            return false;
    return spares(c, &c->model, path) &&
           spares(c, &(struct onnx_source){.path = c->options.tuning}, path);
}

bool compilation_read_tuning(struct compilation *c)
{
    const char *path = c->options.tuning;
    if (!path || c->tuning.root || tuning_file_read(c->arena, path, false, &c->tuning, c->err))
        return true;
    c->err->about.option = "tuning";
    return false;
}

bool compilation_load(struct compilation *c)
{
    struct notices notices = {0};
    compilation_report_progress(c, CLONX_READING, NULL, NULL);
    if (!compilation_read_tuning(c))
        return false;
    if (!frontend_load(c->arena, &c->model, &c->options.frontend, &c->forms, &notices, c->err))
        return compilation_fail(c);
    compilation_report_notices(c, &notices);
    return true;
}

/* Follows one form through the passes. */
struct watcher {
    struct compilation *c;
    const char *folder; /* for the IR, or NULL */
    int stage;
    int count;
    bool cannot_write;
};

/* A target's passes are named "TARGET/pass", and go to a folder of that name. */
static bool after_pass(void *context, struct graph *g, const char *pass, struct error *err)
{
    struct watcher *watcher = context;
    struct compilation *c = watcher->c;
    compilation_report_progress(c, watcher->stage, g, pass);
    if (!watcher->folder)
        return true;
    const int prefix = strchr(pass, '/') ? (int)strcspn(pass, "/") + 1 : 0;
    const char *folder = arena_printf(c->arena, "%s/%.*s", watcher->folder, prefix, pass);
    const char *path =
        arena_printf(c->arena, "%s%02d-%s.ir", folder, watcher->count++, pass + prefix);
    const char *text = graph_to_text(g);
    watcher->cannot_write = !folder_make(c->arena, folder, err) ||
                            !compilation_may_write(c, path) ||
                            !file_write(c->arena, path, text, strlen(text), err);
    return !watcher->cannot_write;
}

static struct watcher *watch(struct compilation *c, const struct form *form, int stage)
{
    struct watcher watcher = {c, c->options.dump_ir, .stage = stage};
    if (watcher.folder && form->graph != first_graph(&c->forms))
        watcher.folder = path_join(c->arena, watcher.folder, form->name);
    return arena_copy(c->arena, &watcher, sizeof watcher);
}

/* Whether the state stops growing at a fixed size, as a windowed cache does. */
static bool fills_up(const struct graph *g, int state)
{
    const struct shape *before = &state_input(g, state)->value->shape;
    for (int d = 0; d < before->rank; d++) {
        expr after = state_output(g, state)->shape.dims[d];
        for (int i = 0; after->op == OP_MAX && i < 2; i++)
            if (after->args[i] == before->dims[d] && after->args[1 - i]->max < SYMBOL_UNBOUNDED)
                return true;
    }
    return false;
}

static void notice_copied_states(struct compilation *c, const struct graph *g)
{
    struct notices notices = {0};
    for (int i = 0; i < g->states.count && notices.list.count == 0; i++) {
        const char *input = state_input(g, i)->name;
        if (g->states.items[i].grows && !g->states.items[i].appends && !fills_up(g, i))
            notice_add(
                c->arena, &notices, (struct concern){.option = "state", .subject = input},
                "output '%s' is not input '%s' with more at its end, so each run writes that "
                "state anew, and it cannot be rewound",
                state_output(g, i)->name, input);
    }
    compilation_report_notices(c, &notices);
}

static uint64_t count_weight_bytes(const struct graph *g)
{
    uint64_t bytes = 0;
    for (int i = 0; i < g->values.count; i++)
        bytes += g->values.items[i]->data ? constant_bytes(g->values.items[i]) : 0;
    return bytes;
}

/* That is how the runtime knows that there is more to ask for. */
static bool first_names_another(const struct form_list *forms)
{
    for (int i = 0; i < forms->items[0].guards.count; i++) {
        const char *name = forms->items[0].guards.items[i].other;
        const struct form *other = name ? find_form(forms, name) : NULL;
        if (other && other->graph)
            return true;
    }
    return false;
}

/* Options that name forms, or concern them all, need them all now. */
static bool may_leave_later_forms(const struct compilation *c)
{
    const struct compile_options *options = &c->options;
    const struct graph *first = c->forms.items[0].graph;
    bool ok = first && options->frontend.forms.count == 0 && !options->tuning &&
              !options->dump_ir && first_names_another(&c->forms) &&
              count_weight_bytes(first) < c->reloadable_bytes;
    for (int i = 1; ok && i < c->forms.count; i++)
        ok = !c->forms.items[i].graph || have_same_interface(first, c->forms.items[i].graph);
    return ok;
}

/* Those that the frontend refused stay, for the messages of the guards that lead to them. */
static void drop_later_forms(struct form_list *forms)
{
    int kept = 1;
    for (int i = 1; i < forms->count; i++)
        if (!forms->items[i].graph)
            forms->items[kept++] = forms->items[i];
    forms->count = kept;
}

bool compilation_optimise(struct compilation *c)
{
    if (!check_kept_nodes(&c->forms, &c->options.passes, c->err))
        return compilation_fail(c);
    const bool first_will_do = may_leave_later_forms(c);
    const struct error *first_refusal = NULL;
    for (int i = 0; i < c->forms.count; i++) {
        struct form *form = &c->forms.items[i];
        if (!form->graph)
            continue;
        struct watcher *watcher = watch(c, form, CLONX_OPTIMISING);
        const struct pass_observer observer = {after_pass, watcher};
        if (after_pass(watcher, form->graph, "frontend", c->err) &&
            run_pipeline(form->graph, &c->options.passes, &observer, c->err) &&
            check_same_states(first_graph(&c->forms), form->graph, c->err)) {
            if (i == 0 && first_will_do)
                drop_later_forms(&c->forms);
            continue;
        }
        if (watcher->cannot_write)
            return false;
        const struct error *refusal = arena_copy(c->arena, c->err, sizeof *refusal);
        first_refusal = first_refusal ? first_refusal : refusal;
        form->refusal = refusal->message;
        form->graph = NULL;
    }
    if (first_refusal && !first_graph(&c->forms)) {
        *c->err = *first_refusal;
        return compilation_fail(c);
    }
    notice_copied_states(c, first_graph(&c->forms));
    return true;
}

bool compilation_generate(struct compilation *c, struct pieces *bundle)
{
    struct notices notices = {0};
    compilation_report_progress(c, CLONX_GENERATING, first_graph(&c->forms), NULL);
    if (c->tuning.root)
        tuning_file_apply(&c->tuning, &c->forms, &c->options.codegen, &notices);
    compilation_report_notices(c, &notices);
    const size_t count = (size_t)c->forms.count;
    struct pass_observer *observers =
        c->options.dump_ir ? arena_array(c->arena, count, sizeof *observers) : NULL;
    for (int i = 0; observers && i < c->forms.count; i++)
        observers[i] =
            (struct pass_observer){after_pass, watch(c, &c->forms.items[i], CLONX_GENERATING)};
    if (!codegen_write_bundle(&c->forms, &c->options.codegen, observers, bundle, c->err))
        return compilation_fail(c);
    compilation_report_progress(c, CLONX_WRITING, first_graph(&c->forms), NULL);
    return true;
}

bool compilation_run(struct compilation *c, struct pieces *bundle)
{
    return compilation_load(c) && compilation_optimise(c) && compilation_generate(c, bundle);
}
