/* The part of a model's description that needs no device, which `clonx inspect` shows too. */
#ifndef RUNTIME_BUNDLE_DESCRIPTION_H
#define RUNTIME_BUNDLE_DESCRIPTION_H

#include "runtime/bundle/bundle.h"
#include "runtime/support/text.h"

/* Adds the precision, producer, symbols, ports and metadata to a JSON object that is open. */
void clx_describe_bundle(struct clx_text *json, const struct clx_bundle *bundle);

#endif
