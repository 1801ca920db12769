/* Reads a session's options. */
#ifndef PROVIDER_SESSION_OPTIONS_H
#define PROVIDER_SESSION_OPTIONS_H

#include "provider/piece/settings.h"

/* Sets the fields of `settings` that options decide, with their texts in `pool`. `selector` is the
 * device to use if the options name none. */
void read_options(const struct scope *s, struct pool *pool, const OrtSessionOptions *options,
                  struct devices *devices, const char *selector, struct settings *settings);

#endif
