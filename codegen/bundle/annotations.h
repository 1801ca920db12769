/* Labels and metadata as the bundle stores them. The messages point into their sources. */
#ifndef CODEGEN_BUNDLE_ANNOTATIONS_H
#define CODEGEN_BUNDLE_ANNOTATIONS_H

#include "ir/annotations.h"
#include "runtime/bundle.pb-c.h"

Bundle__Labels *labels_message(struct arena *arena, const struct labels *labels);
Bundle__Metadata *metadata_message(struct arena *arena, const struct model_metadata *metadata);

#endif
