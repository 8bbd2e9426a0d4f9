// The rule for which hold wins a tensor of weights: the default, unless another is proven to take
// less time for the workload.
#pragma once

#include "dispatch/plan/choice.h"

struct qt_hold_choice {
    enum qt_hold hold;
    enum qt_basis basis;
    double seconds[QT_HOLD_COUNT]; // of the workload in each hold; 0 where that is not known
    double saving;                 // seconds of the workload, that the pack saves
    bool doubtful;                 // those seconds come from a doubtful race
};

// `fitting` has a bit for each hold whose pack the budget allows. The question's hold is ignored.
struct qt_hold_choice qt_choose_hold(const struct qt_question *question, uint32_t fitting);

// The hold that the others must beat, where nothing is forced and every pack fits.
enum qt_hold qt_incumbent_hold(const struct qt_races *races, const struct qt_shape *shape);
