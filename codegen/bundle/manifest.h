/* Translates plans into the bundle's manifests. Each form of the model has one manifest. */
#ifndef CODEGEN_BUNDLE_MANIFEST_H
#define CODEGEN_BUNDLE_MANIFEST_H

#include "base/files.h"
#include "codegen/bundle/shared.h"
#include "ir/form.h"

struct manifest {
    struct shared shared;
    LIST(Bundle__Manifest *) forms; /* the first lists the kernels and weights of all */
};

/* Adds one of `forms`, which has a graph, to a manifest that starts as zeros. Its plans are for the
 * same devices as the first form's. */
bool add_to_manifest(struct manifest *manifest, const struct form_list *forms,
                     const struct form *form, struct plan *const *plans, int count,
                     struct error *err);
/* Of a graph that is the only form. */
bool build_manifest(struct graph *g, struct plan *const *plans, int count,
                    struct manifest *manifest, struct error *err);

/* In file.c. Lists the bytes of the bundle. The weights are not copied. */
struct pieces lay_out_bundle(struct arena *arena, const struct manifest *manifest);
/* The same, of manifests whose weights have been laid out already. */
struct pieces lay_out_sections(struct arena *arena, Bundle__Manifest *const *forms, int count,
                               struct pieces weights);

/* In annotations.c. The messages point into their sources. */
Bundle__Labels *labels_message(struct arena *arena, const struct labels *labels);
Bundle__Metadata *metadata_message(struct arena *arena, const struct model_metadata *metadata);

#endif
