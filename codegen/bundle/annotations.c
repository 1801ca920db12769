/* Translates outputs' labels and the model's metadata into the bundle's messages. */
#include "codegen/bundle/manifest.h"

Bundle__Labels *labels_message(struct arena *arena, const struct labels *labels)
{
    Bundle__Labels message = BUNDLE__LABELS__INIT;
    message.kind = labels->kind == LABELS_OF_COLUMNS ? BUNDLE__LABEL_KIND__LABELS_OF_COLUMNS
                                                     : BUNDLE__LABEL_KIND__LABELS_OF_ELEMENTS;
    message.n_texts = labels->texts ? (size_t)labels->count : 0;
    message.texts = (char **)labels->texts;
    message.n_integers = labels->texts ? 0 : (size_t)labels->count;
    message.integers = (int64_t *)labels->integers;
    return arena_copy(arena, &message, sizeof message);
}

Bundle__Metadata *metadata_message(struct arena *arena, const struct model_metadata *metadata)
{
    Bundle__Metadata message = BUNDLE__METADATA__INIT;
    message.producer_name = (char *)metadata->producer_name;
    message.producer_version = (char *)metadata->producer_version;
    message.domain = (char *)metadata->domain;
    message.description = (char *)metadata->description;
    message.graph_name = (char *)metadata->graph_name;
    message.graph_description = (char *)metadata->graph_description;
    message.version = metadata->version;
    message.n_properties = (size_t)metadata->properties.count;
    message.properties = arena_array(arena, message.n_properties, sizeof(Bundle__Property *));
    for (size_t i = 0; i < message.n_properties; i++) {
        Bundle__Property property = BUNDLE__PROPERTY__INIT;
        property.key = (char *)metadata->properties.items[i].key;
        property.value = (char *)metadata->properties.items[i].value;
        message.properties[i] = arena_copy(arena, &property, sizeof property);
    }
    return arena_copy(arena, &message, sizeof message);
}
