// Runs weights from a pack file, which all processes that map it share.
#pragma once

#include "dispatch/packs/search.h"
#include "dispatch/packs/store.h"

// Looks for the file of new weights whose originals have been examined. A file is used only after
// every byte of the weights and of their packs has matched its digests; those weights then have
// their packs. `search` gets the outcome. False without memory to look.
bool qt_share_pack_file(struct qt_tensor_plan **tensors, size_t count, int threads,
                        struct qt_pack_search *search);

// The last weight to leave a file unmaps it.
void qt_leave_pack_file(struct qt_mapped_packs *mapped);
