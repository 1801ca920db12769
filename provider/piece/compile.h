/* Compiles for a session, through the cache. The compiler's notices go to the session's log. */
#ifndef PROVIDER_PIECE_COMPILE_H
#define PROVIDER_PIECE_COMPILE_H

#include "provider/piece/settings.h"
#include "provider/support/scope.h"

/* What clonx_error_option has asked for. */
struct recipe {
    const char **remedies;
    size_t remedy_count;
};

/* Free its data with clonx_compiler_free. */
struct bundle {
    void *data;
    uint64_t bytes;
};

/* Why a model cannot be compiled. */
struct refusal {
    const char *reason; /* NULL if it can */
    const char *node;   /* NULL if it is not known which is at fault */
};

/* Compiles the model into the cache, for open_model() to find. For an EPContext model it makes
 * `bundle` instead, with every target's plan, as that may travel to another device. */
struct refusal try_model(const struct scope *s, const struct settings *settings,
                         const clonx_source *source, struct bundle *bundle);
/* The source's data and the scope's pool must outlast the model, in case it has to change plans.
 * `was_tried` says that its notices have been logged. */
clonx_model *open_model(const struct scope *s, const struct settings *settings,
                        const clonx_source *source, struct recipe recipe, bool was_tried);

#endif
