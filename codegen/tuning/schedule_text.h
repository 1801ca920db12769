/* Schedules by name, as tuning files have them, and how alike two are. */
#ifndef CODEGEN_TUNING_SCHEDULE_TEXT_H
#define CODEGEN_TUNING_SCHEDULE_TEXT_H

#include "codegen/schedule.h"
#include "ir/arena.h"

/* Such as "row width=4 slices=32". Fields that are 0 are left out. */
const char *schedule_to_text(struct arena *arena, const struct schedule *s);
/* Takes the fields in any order. The result need not fit any node. */
bool schedule_from_text(const char *text, struct schedule *s);
/* About the number of doublings and halvings that turn one into the other. */
double schedule_distance(const struct schedule *a, const struct schedule *b);

#endif
