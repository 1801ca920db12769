/* Checks a manifest once, so that the rest of the runtime can trust it. */
#ifndef RUNTIME_VALIDATE_H
#define RUNTIME_VALIDATE_H

#include "runtime/bundle.pb-c.h"
#include "runtime/error.h"

/* Sets in `varies`, for each formula, whether it depends on a symbol. */
clonx_error *clx_validate(const Bundle__Manifest *manifest, uint64_t weight_bytes, bool *varies);
/* For a manifest that is intact but contradicts itself. */
CLX_NEVER_NULL clonx_error *clx_invalid_bundle(const char *flaw);

#endif
