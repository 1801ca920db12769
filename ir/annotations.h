/* What a bundle tells its user about a model, and no kernel uses. */
#ifndef IR_ANNOTATIONS_H
#define IR_ANNOTATIONS_H

#include "base/arena.h"

#include <stdint.h>

enum label_kind {
    LABELS_OF_ELEMENTS, /* an i64 tensor stands for strings: each element is a position in `texts`
                         */
    LABELS_OF_COLUMNS   /* an [N, count] tensor stands for N maps, and these are their keys */
};

/* Either `texts` or `integers` is set, and has `count` entries. */
struct labels {
    enum label_kind kind;
    int count;
    const char *const *texts;
    const int64_t *integers;
};

struct property {
    const char *key;
    const char *value;
};

/* A text that the model does not give is empty. */
struct model_metadata {
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    int64_t version; /* negative if the model gives none */
    LIST(struct property) properties;
};

#endif
