#include "runtime/bundle/description.h"

static void write_symbols(struct clx_text *json, const Bundle__Manifest *manifest)
{
    clx_json_raw(json, "symbols", "[");
    for (size_t i = 0; i < manifest->n_symbols; i++) {
        if (manifest->symbols[i]->alias[0])
            continue;
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "name", manifest->symbols[i]->name);
        clx_json_integer(json, "min", manifest->symbols[i]->min);
        clx_json_integer(json, "typical", manifest->symbols[i]->typical);
        clx_json_integer(json, "max", manifest->symbols[i]->max);
        clx_print(json, "}");
    }
    clx_print(json, "]");
}

static void write_dim(struct clx_text *json, const struct clx_bundle *bundle, uint32_t dim)
{
    const Bundle__Symbol *symbol = clx_as_symbol(bundle->manifest, dim);
    if (symbol)
        clx_json_string(json, NULL, symbol->name);
    else if (bundle->varies[dim])
        clx_json_raw(json, NULL, "null");
    else
        clx_json_integer(json, NULL, bundle->typical[dim].integer);
}

static void write_state(struct clx_text *json, const Bundle__Manifest *manifest, size_t index)
{
    const Bundle__Port *output = manifest->outputs[clx_state_port(manifest, CLONX_OUTPUT, index)];
    clx_json_string(json, "output", output->name);
    if (manifest->states[index]->appends)
        clx_json_integer(json, "append_axis", manifest->states[index]->axis);
}

static void write_labels(struct clx_text *json, const Bundle__Labels *labels)
{
    clx_json_raw(json, labels->kind == BUNDLE__LABEL_KIND__LABELS_OF_COLUMNS ? "keys" : "strings",
                 "[");
    for (size_t i = 0; i < labels->n_texts; i++)
        clx_json_string(json, NULL, labels->texts[i]);
    for (size_t i = 0; i < labels->n_integers; i++)
        clx_json_integer(json, NULL, labels->integers[i]);
    clx_print(json, "]");
}

static void write_ports(struct clx_text *json, const char *key, const struct clx_bundle *bundle,
                        int32_t kind)
{
    /* A state is described by its input. */
    const int32_t side = kind == CLONX_OUTPUT ? CLONX_OUTPUT : CLONX_INPUT;
    const size_t ordinary = clx_state_port(bundle->manifest, side, 0);
    const size_t first = kind == CLONX_STATE ? ordinary : 0;
    const size_t count = kind == CLONX_STATE ? bundle->manifest->n_states : ordinary;
    clx_json_raw(json, key, "[");
    for (size_t i = 0; i < count; i++) {
        const struct clx_bundle *form = clx_describing_form(bundle, side, first + i);
        const Bundle__Port *port = clx_port(form, side, first + i);
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "name", port->name);
        clx_json_string(json, "type", clx_type_name((int32_t)port->type));
        clx_json_raw(json, "dims", "[");
        for (size_t axis = 0; axis < port->n_dims; axis++)
            write_dim(json, form, port->dims[axis]);
        clx_print(json, "]");
        clx_json_raw(json, "typical_shape", "[");
        for (size_t axis = 0; axis < port->n_dims; axis++)
            clx_json_integer(json, NULL, form->typical[port->dims[axis]].integer);
        clx_print(json, "]");
        if (port->labels)
            write_labels(json, port->labels);
        if (kind == CLONX_STATE)
            write_state(json, bundle->manifest, i);
        clx_print(json, "}");
    }
    clx_print(json, "]");
}

static void write_metadata(struct clx_text *json, const Bundle__Metadata *metadata)
{
    clx_json_raw(json, "metadata", "{");
    clx_json_string(json, "producer_name", metadata->producer_name);
    clx_json_string(json, "producer_version", metadata->producer_version);
    clx_json_string(json, "domain", metadata->domain);
    clx_json_string(json, "description", metadata->description);
    clx_json_string(json, "graph_name", metadata->graph_name);
    clx_json_string(json, "graph_description", metadata->graph_description);
    if (metadata->version < 0)
        clx_json_raw(json, "version", "null");
    else
        clx_json_integer(json, "version", metadata->version);
    clx_json_raw(json, "properties", "{");
    for (size_t i = 0; i < metadata->n_properties; i++) {
        clx_json_string(json, NULL, metadata->properties[i]->key); /* which needs escaping too */
        clx_print(json, ":");
        clx_json_string(json, NULL, metadata->properties[i]->value);
    }
    clx_print(json, "}}");
}

void clx_describe_bundle(struct clx_text *json, const struct clx_bundle *bundle)
{
    clx_json_string(json, "precision", bundle->manifest->precision);
    clx_json_string(json, "producer", bundle->manifest->producer);
    write_symbols(json, bundle->manifest);
    write_ports(json, "inputs", bundle, CLONX_INPUT);
    write_ports(json, "outputs", bundle, CLONX_OUTPUT);
    write_ports(json, "states", bundle, CLONX_STATE);
    if (bundle->manifest->metadata)
        write_metadata(json, bundle->manifest->metadata);
}
