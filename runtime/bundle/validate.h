/* Checks a manifest once, so that the rest of the runtime can trust it. */
#ifndef RUNTIME_BUNDLE_VALIDATE_H
#define RUNTIME_BUNDLE_VALIDATE_H

#include "runtime/bundle/bundle.h"
#include "runtime/support/error.h"

/* Fills in `varies` and `follows_variables`. */
clonx_error *clx_validate(struct clx_bundle *bundle);
/* Of two manifests that are each valid. */
clonx_error *clx_validate_form(const Bundle__Manifest *first, const Bundle__Manifest *form);
/* For a manifest that is intact but contradicts itself. */
CLX_NEVER_NULL clonx_error *clx_invalid_bundle(const char *flaw);

#endif
