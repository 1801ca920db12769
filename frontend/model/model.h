/* The steps that concern a whole model rather than one node: its files, its inputs, its prelude. */
#ifndef FRONTEND_MODEL_MODEL_H
#define FRONTEND_MODEL_MODEL_H

#include "frontend/lowering/lowering.h"

/* The files, which are read once for all forms. */
struct sources {
    const struct onnx_source *source;
    const struct frontend_options *options;
    Onnx__ModelProto *model;
    Onnx__ModelProto *prelude; /* or NULL */
    struct names decoded;      /* weights that all forms share, by the address of their source */
};

bool read_sources(struct arena *arena, const struct onnx_source *source,
                  const struct frontend_options *options, struct sources *sources,
                  struct error *err);
/* Lowers one form of the model into an empty graph. */
bool lower_sources(struct graph *g, struct sources *sources, struct guesses *guesses,
                   struct notices *notices, struct error *err);
/* Adds the inputs and their symbols to the graph, and turns bound inputs into constants. */
bool declare_inputs(struct scope *scope, struct error *err);
/* Refuses a model that would have too many nodes once its functions were inlined. */
bool check_expansion(const struct lowering *lowering, struct error *err);
const struct model_metadata *read_metadata(struct arena *arena, const Onnx__ModelProto *model);

/* An input, or one element of an input that is a sequence. */
struct slot {
    const char *name;
    const Onnx__TypeProto__Tensor *type;
    struct datum *datum; /* the input that it belongs to */
    bool is_element;     /* so its named dimensions are its own */
    bool has_default;    /* an initialiser stands in unless it is bound or given */
    bool is_given;       /* `feed` names it */
    bool is_fed;         /* by the prelude */
    struct value *value;
};

struct slot_list LIST_OF(struct slot);

/* It also defines each input that has no default in the scope, as a datum with no tensors yet. */
bool list_slots(struct scope *scope, struct slot_list *slots, struct error *err);

/* The prelude is the model that the option `pre` puts in front. Options that name its inputs go to
 * `own`, and the others to `rest`. */
void share_options(struct arena *arena, const Onnx__GraphProto *prelude,
                   const struct frontend_options *all, struct frontend_options *own,
                   struct frontend_options *rest);
/* Each of the prelude's outputs feeds the input of its name, or else the first one that is left. */
bool feed_inputs(struct lowering *main, struct name_list names, struct datum *const *results,
                 struct error *err);

#endif
