// The instruction sets of attention on this architecture.
#include "variants/attention/listing.h"

const struct qt_attention_listing qt_attention_listings[] = {{0}};
