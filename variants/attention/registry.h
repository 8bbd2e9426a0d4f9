// The variants of attention, and its untuned choices. The descriptor says what these do.
#pragma once

#include "variants/attention/variant.h"

const struct qt_candidate *qt_attention_candidate_at(int index);
const struct qt_candidate *qt_attention_default_variant(const struct qt_shape *shape,
                                                        enum qt_hold hold, int64_t n,
                                                        uint32_t allowed, bool has_host);
int64_t qt_attention_peak_loop(uint32_t allowed);
