/* What a session's options ask of the provider, and what all its pieces share. */
#ifndef PROVIDER_PIECE_SETTINGS_H
#define PROVIDER_PIECE_SETTINGS_H

#include "provider/device/memory.h"
#include "provider/graph/store.h"
#include "provider/piece/watcher.h"

struct settings {
    const struct ort *ort; /* with the session's log */
    struct device *device;
    struct memory *memory;
    struct watcher *watcher;
    struct store *store;
    clonx_model_options opening; /* for every model */
    const char *precision;       /* these two are the compiler's options, or NULL */
    const char *tuning;

    bool writes_context;      /* the session is to save an EPContext model */
    bool embeds_context;      /* with its bundles inside it, rather than beside it */
    const char *context_path; /* of the EPContext model that it writes or reads, or NULL */
};

#endif
