// What the reader's fuzz target and the writer of its seeds agree on.
#pragma once

#define SEPARATOR "<shard>"
