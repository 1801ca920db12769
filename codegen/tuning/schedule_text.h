/* Schedules field by field: as the text that tuning files have, and as points near one another. */
#ifndef CODEGEN_TUNING_SCHEDULE_TEXT_H
#define CODEGEN_TUNING_SCHEDULE_TEXT_H

#include "base/arena.h"
#include "codegen/tile/schedule.h"

/* Such as "row width=4 slices=32". Fields that are 0 are left out. */
const char *schedule_to_text(struct arena *arena, const struct schedule *s);
/* Takes the fields in any order. The result need not fit any node. */
bool schedule_from_text(const char *text, struct schedule *s);
/* About the number of doublings and halvings that turn one into the other. */
double schedule_distance(const struct schedule *a, const struct schedule *b);
/* Steps through the others whose fields are each the centre's, or double or half that. Start from
 * the centre. False at the end. */
bool next_neighbour(const struct schedule *centre, struct schedule *s);

#endif
