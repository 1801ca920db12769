/* The tensors that a model takes, once its sequences and optionals are spelled out. */
#ifndef FRONTEND_MODEL_SLOTS_H
#define FRONTEND_MODEL_SLOTS_H

#include "frontend/lowering/lowering.h"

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

struct slot_list {
    struct slot *items;
    int count;
    int capacity;
};

/* Also defines each input that has no default, as a datum whose tensors are yet to come. */
bool list_slots(struct scope *scope, struct slot_list *slots, struct error *err);

#endif
