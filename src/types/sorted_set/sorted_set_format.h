// The edits that a sorted set's changes and pieces are made of; proto/ordered.md is their contract.
#pragma once

#include <string_view>

#include "base/byte_codec.h"
#include "winnow/member.h"

namespace winnow::sorted_set {

void write_put(ByteWriter out, const Member& member);
void write_erase(ByteWriter out, std::string_view name);
// All from `first` to `last`, in the set's order.
void write_erase(ByteWriter out, const Member& first, const Member& last);

}  // namespace winnow::sorted_set
