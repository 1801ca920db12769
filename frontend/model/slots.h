/* Flattens a model's inputs, which may be sequences and optionals, into a list of tensors. */
#ifndef FRONTEND_MODEL_SLOTS_H
#define FRONTEND_MODEL_SLOTS_H

#include "frontend/model/model.h"

/* An input, or one element of an input that is a sequence. */
struct slot {
    const char *name;
    const Onnx__TypeProto__Tensor *type;
    struct datum *datum; /* the input that it belongs to */
    bool is_element;     /* so its named dimensions are its own */
    bool has_default;    /* an initialiser stands in unless it is bound */
    bool is_fed;         /* by the prelude */
    struct value *value;
};

struct slot_list LIST_OF(struct slot);

/* It also defines each input that has no default in the scope, as a datum with no tensors yet. */
bool list_slots(struct scope *scope, struct slot_list *slots, struct error *err);

#endif
