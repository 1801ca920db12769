/* Recognises GPUs: which family's plan suits one, and which matrix units it may be asked to use. */
#ifndef RUNTIME_DEVICE_CHIPS_H
#define RUNTIME_DEVICE_CHIPS_H

#include "runtime/device/device.h"

/* Sets `family`, `unit_lanes`, `least_subgroup` and `matrix_units` from the rest of the
 * description. */
void clx_recognise_chip(struct clx_description *about);

#endif
