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

struct bundle {
    void *data;
    uint64_t bytes;
};

/* Why a model cannot be compiled. */
struct refusal {
    const char *reason; /* NULL if it can */
    const char *node;   /* NULL if it is not known which is at fault */
};

/* One compilation of a source. It lies in the scope's pool. That and the source's data must outlast
 * the model that it opens, in case that has to change plans. */
struct job *job_create(const struct scope *s, const struct settings *settings,
                       const clonx_source *source, struct recipe recipe);
/* Optional: compiles now, and builds no kernel. If the session is to save an EPContext model, the
 * bundle has every target's plan, as it may travel to another device. */
struct refusal job_try(const struct scope *s, struct job *job);
/* That bundle, until the model is opened. */
struct bundle job_bundle(const struct job *job);
clonx_model *job_open(const struct scope *s, struct job *job);

#endif
