/* clonx inspect */
#include "base/writer.h"
#include "cli/commands/inspect/describe.h"
#include "cli/model.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <string.h>

enum {
    SHOWN_LABELS = 8,
    SHOWN_BYTES = 60
};

/* Shortens a long string, which --json gives in full. */
static const char *abridged(struct cli *cli, const cJSON *item)
{
    if (cJSON_IsNumber(item))
        return arena_printf(cli->arena, "%.0f", item->valuedouble);
    const char *text = item->valuestring;
    int length = (int)strnlen(text, SHOWN_BYTES);
    while (length > 0 && (text[length] & 0xc0) == 0x80) /* within a character */
        length--;
    return arena_printf(cli->arena, "%.*s%s", length, text, text[length] ? "..." : "");
}

static void print_labels(struct cli *cli, const cJSON *labels)
{
    struct writer w = {.arena = cli->arena};
    const cJSON *label = labels->child;
    for (int i = 0; label && i < SHOWN_LABELS; i++, label = label->next)
        writer_printf(&w, "%s%s", i > 0 ? ", " : "", abridged(cli, label));
    print_line(cli, "          %d %s: %s%s", cJSON_GetArraySize(labels), labels->string,
               writer_text(&w), label ? ", ..." : "");
}

static void print_metadata(struct cli *cli, const cJSON *fields)
{
    const cJSON *field = NULL;
    cJSON_ArrayForEach (field, fields) {
        if (cJSON_IsObject(field))
            print_metadata(cli, field);
        else if (cJSON_IsNumber(field) || (field->valuestring && *field->valuestring))
            print_line(cli, "metadata  %s: %s", field->string, abridged(cli, field));
    }
}

static void print_ports(struct cli *cli, const char *label, const cJSON *ports)
{
    const cJSON *port = NULL;
    cJSON_ArrayForEach (port, ports) {
        const cJSON *dims = json_field(port, "dims");
        print_line(cli, "%-9s %s: %s %s", label, json_text(port, "name"), json_text(port, "type"),
                   cJSON_IsArray(dims) ? arena_printf(cli->arena, "[%s]", json_join(cli, dims))
                                       : "of unstated shape");
        const cJSON *labels = json_field(port, json_field(port, "keys") ? "keys" : "strings");
        if (labels)
            print_labels(cli, labels);
    }
}

static void print_symbol(struct cli *cli, const cJSON *symbol)
{
    const double max = json_number(symbol, "max");
    print_line(cli, "dim       %s: %.0f %s, typically %.0f", json_text(symbol, "name"),
               json_number(symbol, "min"),
               max >= (double)SYMBOL_UNBOUNDED ? "or more"
                                               : arena_printf(cli->arena, "to %.0f", max),
               json_number(symbol, "typical"));
}

static void print_plan(struct cli *cli, const cJSON *plan)
{
    const int kernels = (int)json_number(plan, "kernels");
    const int launches = (int)json_number(plan, "launches");
    print_line(
        cli, "plan      %s%s%s: %d kernel%s, %d launch%s, %s of intermediates, weights of up to %s",
        json_text(plan, "target"), json_field(plan, "tuned_for") ? ", tuned for " : "",
        json_text(plan, "tuned_for"), kernels, plural(kernels), launches, launches == 1 ? "" : "es",
        bytes_text(cli, json_number(plan, "intermediate_bytes")),
        bytes_text(cli, json_number(plan, "largest_weight_bytes")));
}

static void print_report(struct cli *cli, const cJSON *report)
{
    if (json_field(report, "opset"))
        print_line(cli, "model     ONNX, opset %.0f", json_number(report, "opset"));
    else
        print_line(cli, "bundle    format %.0f, %s", json_number(report, "format"),
                   json_text(report, "precision"));
    if (*json_text(report, "producer"))
        print_line(cli, "producer  %s", json_text(report, "producer"));
    print_metadata(cli, json_field(report, "metadata"));
    print_line(cli, "weights   %s", bytes_text(cli, json_number(report, "weight_bytes")));
    if (json_number(report, "forms") > 1)
        print_line(cli, "forms     %.0f; the plans below are the first's",
                   json_number(report, "forms"));
    print_ports(cli, "input", json_field(report, "inputs"));
    print_ports(cli, "output", json_field(report, "outputs"));
    print_ports(cli, "state", json_field(report, "states"));

    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_field(report, "symbols"))
        print_symbol(cli, item);
    cJSON_ArrayForEach (item, json_field(report, "plans"))
        print_plan(cli, item);
    cJSON_ArrayForEach (item, json_field(report, "binaries"))
        print_line(cli, "binaries  %s of plan %s, for %s with driver %s",
                   bytes_text(cli, json_number(item, "bytes")), json_text(item, "plan"),
                   json_text(item, "device"), json_text(item, "driver"));
    cJSON_ArrayForEach (item, json_field(report, "operators"))
        print_line(cli, "operator  %s x%.0f%s", json_text(item, "name"), json_number(item, "count"),
                   cJSON_IsTrue(json_field(item, "supported")) ? "" : " (not supported)");
}

/* A target's second untuned plan has the weights in pieces. */
static const char *source_path(struct cli *cli, Bundle__Plan *const *plans, size_t position)
{
    const Bundle__Plan *plan = plans[position];
    const Bundle__Plan *before = position > 0 ? plans[position - 1] : NULL;
    const bool is_second =
        before && !before->tuned_for[0] && strcmp(before->target, plan->target) == 0;
    const char *suffix = is_second ? "pieces" : plan->tuned_for;
    char *name =
        arena_printf(cli->arena, "%s%s%.100s.cl", plan->target, *suffix ? "-" : "", suffix);
    for (size_t i = 0; i < strlen(name) - strlen(".cl"); i++)
        if (!isalnum((unsigned char)name[i]) && name[i] != '-')
            name[i] = '_';
    return path_join(cli->arena, cli->args.kernels, name);
}

static bool write_kernels(struct cli *cli, const Bundle__Manifest *manifest)
{
    if (!folder_make(cli->arena, cli->args.kernels, cli->err))
        return false;
    for (size_t p = 0; p < manifest->n_plans; p++) {
        const bool *used = kernels_of_plan(cli, manifest, manifest->plans[p]);
        struct writer w = {.arena = cli->arena};
        for (size_t k = 0; k < manifest->n_kernels; k++)
            if (used[k])
                writer_printf(&w, "%s\n", manifest->kernels[k]->source);
        if (!write_file(cli, source_path(cli, manifest->plans, p), writer_text(&w), w.length))
            return false;
    }
    return true;
}

static bool inspect_bundle(struct cli *cli, const char *path)
{
    struct clx_bundle bundle;
    if (!refuse_compile_options(cli, path, false) ||
        !succeeded_on(cli, path, clx_bundle_open(path, 0, &bundle)))
        return false;
    cJSON *report = describe_bundle(cli, &bundle);
    const bool ok = !cli->args.kernels || write_kernels(cli, bundle.manifest);
    clx_bundle_close(&bundle);
    if (ok && cli->args.json)
        print_json_text(cli, json_print(cli->arena, report));
    else if (ok)
        print_report(cli, report);
    return ok;
}

static bool compile_and_write_kernels(struct cli *cli, const char *path)
{
    clonx_compile_options options;
    struct clx_bundle bundle;
    struct bytes bytes;
    if (!options_for_model(cli, path, &options) || !compile_to_memory(cli, path, &options, &bytes))
        return false;
    arena_defer(cli->arena, clonx_compiler_free, (void *)bytes.data);
    if (!succeeded_on(cli, path, clx_bundle_read(bytes.data, bytes.size, 0, &bundle)))
        return false;
    const bool ok = write_kernels(cli, bundle.manifest);
    clx_bundle_close(&bundle);
    return ok;
}

static bool inspect_model(struct cli *cli, const char *path)
{
    const char *text = NULL;
    cJSON *report = NULL;
    if (!cli->args.kernels && (cli->args.compile_option || cli->args.compile.dim_count > 0))
        return usage_error(cli, "inspect compiles a model only for --kernels; add that, or drop "
                                "the options for compiling");
    if (!describe_onnx(cli, path, &text, &report) ||
        (cli->args.kernels && !compile_and_write_kernels(cli, path)))
        return false;
    if (cli->args.json)
        print_json_text(cli, text);
    else
        print_report(cli, report);
    return true;
}

bool command_inspect(struct cli *cli)
{
    const char *path = cli->args.operands.items[0];
    bool is_onnx = false;
    return identify_file(cli, path, &is_onnx) &&
           (is_onnx ? inspect_model(cli, path) : inspect_bundle(cli, path));
}
