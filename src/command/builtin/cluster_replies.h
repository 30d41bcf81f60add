// The slot map in the shapes that Redis Cluster's clients read.
#pragma once

#include "command/call.h"

namespace winnow {

void reply_with_cluster_info(Call& call);
void reply_with_node_id(Call& call);
void reply_with_nodes(Call& call);
void reply_with_slots(Call& call);
void reply_with_shards(Call& call);

}  // namespace winnow
