/* Calls the compiler for a session. Its notices go to the session's log. */
#ifndef PROVIDER_PIECE_COMPILE_H
#define PROVIDER_PIECE_COMPILE_H

#include "provider/piece/settings.h"

/* What may differ between the compilations of one model. */
struct recipe {
    size_t target;         /* a position among the device's targets */
    const char **remedies; /* what clonx_error_option has asked for */
    size_t remedy_count;
};

/* Free its data with clonx_compiler_free. */
struct bundle {
    void *data;
    uint64_t bytes;
};

/* A bundle for an EPContext model gets every target's plan, as it may travel to another device. */
clonx_diagnostic *compile_model(const struct settings *settings, const clonx_source *model,
                                const struct recipe *recipe, struct bundle *bundle);

#endif
