// Every command, as the sweep sends it.
//
// A line is words. Those between ( and ) repeat for each item of a batch, and ; parts the commands
// of a unit that is timed as one. A word may end in a placeholder:
//
//   %key %other   an instance, and another of its kind
//   %fresh %spare two keys that are missing when the cycle starts
//   %held %item   an item that %key holds, and one that it holds half of the time
//   %new %serial  an item that it lacks, and a number below zero; both differ from unit to unit
//   %score %rank %share  a number below 10^9, below the items held, and below 1
//   %n %last      the batch's size, and that less one
//   %size %dump   twice the items held but at least 100, and what DUMP gives for an instance
#pragma once

#include <span>
#include <string_view>

namespace winnow::bench {

struct Family {
  std::string_view name;
  // The lines that make an instance. Either may be empty.
  std::string_view create;
  std::string_view fill;
  // A cycle is lines, parted by |, that are each played in full before the next, with the same
  // draws. So one can take away what another has added. A line that starts with ~ is not timed.
  std::span<const std::string_view> cycles;
  bool has_integer_items = false;
};

std::span<const Family> sweep_families();
// The cycles that any instance takes.
std::span<const std::string_view> key_cycles();

}  // namespace winnow::bench
