#include "types/versioned_map/versioned_map_commands.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "types/ordered/ordered_commands.h"
#include "types/value_commands.h"
#include "types/versioned_map/versioned_map_value.h"

namespace winnow {
namespace {

using Row = VersionedMap::Row;
using Rows = std::array<std::optional<Row>, VersionedMap::kMaxBatch>;
constexpr uint64_t kLatest = VersionedMap::kLatest;

uint64_t read_version(ArgReader& args, uint64_t least = 0) {
  const auto version = parse_integer(args.text());
  if (version.value_or(-1) < static_cast<int64_t>(least))
    args.fail(fmt::format("ERR a version must be an integer from {} to 2^63 - 1", least));
  return static_cast<uint64_t>(version.value_or(0));
}

// An answer from before the horizon could be wrong, and a write there could bring a field back.
void require_untrimmed(const VersionedMapValue* value, uint64_t version, ArgReader& args) {
  if (value != nullptr && version < value->horizon())
    args.fail(fmt::format("ERR version {} is gone: the map is trimmed to version {}", version,
                          value->horizon()));
}

void write_value(resp::ReplyWriter& reply, const std::optional<std::string_view>& value) {
  value ? reply.bulk(*value) : reply.null();
}

// For each request, its field's row as of the version that a sound VMAP.GET would name.
Rows find_rows(const VersionedMapValue& value, std::span<const resp::Request> requests) {
  boost::container::static_vector<Row, VersionedMap::kMaxBatch> wanted;
  for (const resp::Request& request : requests) {
    const auto version =
        request.args.size() == 5 ? parse_integer<uint64_t>(request.args[4]) : std::nullopt;
    wanted.push_back({request.args[2], version.value_or(kLatest)});
  }
  Rows found;
  value.map().find({wanted.data(), wanted.size()}, found.data());
  return found;
}

// Runs each request by itself, once a search for its whole batch has loaded what it reads.
template <void (*kHandler)(Call&)>
void in_batches(Call& call) {
  for_each_batch(call, VersionedMap::kMaxBatch, [&](std::span<const resp::Request> requests) {
    const auto* value = value_as<VersionedMapValue>(call.keys.find(call.key));
    if (value != nullptr && requests.size() > 1 &&
        value->memory_bytes() > OrderedValue::kCachedBytes)
      find_rows(*value, requests);
    for_each_request(call, requests, kHandler);
  });
}

template <bool kHasValue>
void write(Call& call) {
  ArgReader args(call.args, 2);
  Row row{args.text()};
  if (kHasValue) row.value = args.text();
  if (args.take("version", 1)) row.version = read_version(args, 1);
  args.require(!args.more(), kSyntaxError);
  const auto found =
      args.refused(call.reply) ? std::nullopt : find_ordered<VersionedMapValue>(call);
  if (!found) return;
  VersionedMapValue* value = *found;
  if (row.version == 0) row.version = value != nullptr ? value->version() + 1 : 1;
  args.require(row.version <= VersionedMapValue::kMaxVersion,
               "ERR the map has reached the last version, 2^63 - 1");
  require_untrimmed(value, row.version, args);
  if (args.refused(call.reply)) return;
  const Status put =
      grow_ordered(call, value, 1, row.field.size() + row.value.value_or("").size(),
                   [&](VersionedMapValue& map) { return map.put(row, call.keys, call.key); });
  put ? call.reply.count(row.version) : call.reply.error(put.error());
}

void get(Call& call) {
  const auto value = find_ordered<VersionedMapValue>(call);
  if (!value) return;
  for_each_batch(call, VersionedMap::kMaxBatch, [&](std::span<const resp::Request> requests) {
    const auto rows = *value != nullptr ? find_rows(**value, requests) : Rows();
    for (size_t i = 0; i < requests.size(); ++i) {
      ArgReader args(requests[i].args, 3);
      if (args.take("at", 1)) require_untrimmed(*value, read_version(args), args);
      args.require(!args.more(), kSyntaxError);
      if (args.refused(call.reply)) continue;
      if (!write_text(call, requests[i], rows[i] ? rows[i]->value : std::nullopt)) return;
    }
  });
}

// Collects the rows of a reply, and stops a walk that is too long for the event loop.
class Listing {
 public:
  Listing(Call& call, size_t limit) : call_(call), limit_(limit) {}

  bool wants_more() const { return rows_.size() < limit_ && !is_long(); }
  void count_visit() { ++visits_; }
  void add(const Row& row) {
    rows_.push_back(row);
    bytes_ += sizeof(Row) + row.field.size() + row.value.value_or("").size();
    if (!call_.is_on_event_loop) call_.reply.require_room(bytes_);
  }

  void reply(bool with_fields) {
    if (call_.move_to_background_if(is_long())) return;
    call_.reply.array(rows_.size());
    for (const Row& row : rows_) {
      call_.reply.array(with_fields ? 3 : 2);
      if (with_fields) call_.reply.bulk(row.field);
      call_.reply.count(row.version);
      write_value(call_.reply, row.value);
    }
  }

 private:
  bool is_long() const {
    return call_.is_on_event_loop &&
           (visits_ > OrderedValue::kMaxLoopVisits || bytes_ > kMaxLoopBytes);
  }

  Call& call_;
  size_t limit_;
  std::vector<Row> rows_;
  size_t visits_ = 0;
  size_t bytes_ = 0;
};

// A field with more rows than this is searched, and not walked.
constexpr size_t kMaxWalkedRows = 32;

void list_since(const VersionedMap& map, size_t first, size_t end, uint64_t version,
                Listing& listing) {
  while (first < end && listing.wants_more()) {
    std::string_view field;
    size_t passed = 0;
    first = map.for_each(first, end, [&](const Row& row) {
      listing.count_visit();
      passed =
          row.version <= version && row.field == std::exchange(field, row.field) ? passed + 1 : 0;
      if (row.version > version) listing.add(row);
      return passed < kMaxWalkedRows && listing.wants_more();
    });
    if (passed == kMaxWalkedRows) first = map.count_below(field, version, true);
  }
}

void list_at(const VersionedMap& map, size_t first, size_t end, uint64_t version,
             Listing& listing) {
  const auto take = [&](const std::optional<Row>& row) {
    if (row && row->value && listing.wants_more()) listing.add(*row);
  };
  while (first < end && listing.wants_more()) {
    std::string_view field;
    std::optional<Row> seen;
    size_t rows = 0;
    first = map.for_each(first, end, [&](const Row& row) {
      listing.count_visit();
      if (row.field != std::exchange(field, row.field)) {
        take(std::exchange(seen, std::nullopt));
        rows = 0;
      }
      if (row.version <= version) seen = row;
      return ++rows < kMaxWalkedRows && listing.wants_more();
    });
    if (rows == kMaxWalkedRows) {
      seen = map.find(field, version);
      first = map.count_below(field, kLatest, true);
    }
    take(seen);
  }
}

void history(Call& call) {
  const auto value = find_ordered<VersionedMapValue>(call);
  if (!value) return;
  Listing listing(call, SIZE_MAX);
  if (*value != nullptr) {
    const VersionedMap& map = (*value)->map();
    list_since(map, map.count_below(call.args[2], 0, false),
               map.count_below(call.args[2], kLatest, true), 0, listing);
  }
  listing.reply(false);
}

void range(Call& call) {
  ArgReader args(call.args, 4);
  const NameBound low = NameBound::read(call.args[2], args);
  const NameBound high = NameBound::read(call.args[3], args);
  uint64_t version = kLatest;
  bool is_since = false;
  size_t limit = SIZE_MAX;
  while (args.more()) {
    if (args.take("limit", 1)) {
      limit = read_limit(args);
      continue;
    }
    is_since = args.take("since", 1);
    args.require(is_since || args.take("at", 1), kSyntaxError);
    args.require(version == kLatest, "ERR only one of AT and SINCE may be given");
    version = read_version(args);
  }
  const auto value =
      args.refused(call.reply) ? std::nullopt : find_ordered<VersionedMapValue>(call);
  if (!value) return;
  require_untrimmed(*value, version, args);
  if (args.refused(call.reply)) return;
  Listing listing(call, limit);
  if (*value != nullptr) {
    const VersionedMap& map = (*value)->map();
    const auto count_below = [&](std::string_view field, bool or_equal) {
      return map.count_below(field, or_equal ? kLatest : 0, or_equal);
    };
    const size_t first = low.rank(false, map.size(), count_below);
    (is_since ? list_since : list_at)(map, first, high.rank(true, map.size(), count_below), version,
                                      listing);
  }
  listing.reply(true);
}

void trim(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t version = read_version(args);
  const auto found =
      args.refused(call.reply) ? std::nullopt : find_ordered<VersionedMapValue>(call);
  if (!found) return;
  VersionedMapValue* value = *found;
  if (value == nullptr) return call.reply.count(0);
  if (call.move_to_background_if(value->map().size() > OrderedValue::kMaxLoopEdits)) return;
  value->raise_horizon(std::min(version, value->version()), call.keys, call.key);
  size_t dropped = 0;
  for (size_t rank = 0; rank < value->map().size();) {
    const auto trimmed = value->trim_some(rank, call.keys, call.key);
    dropped += trimmed.dropped;
    rank = trimmed.next;
    if (call.client.transaction.is_open() || rank == value->map().size()) continue;
    const Row next = value->map().at(rank);
    const std::string field(next.field);
    call.keys.give_way();
    value = value_as<VersionedMapValue>(call.keys.find(call.key));
    if (value == nullptr) break;
    // It may be another map now, and no deletion may go before the rows that it hides.
    rank =
        value->map().count_below(field, next.version > value->horizon() ? next.version : 0, false);
  }
  call.reply.count(dropped);
}

constexpr CommandFlags kWritesRow = kWrite | kGrows | kFast | kItemBatch;

constexpr auto kCommands = std::to_array<Command>({
    {"vmap.put", -4, kWritesRow, kOneKey, "key field value [VERSION version]",
     "Writes a field's value, and gives its version: by default the map's next.",
     in_batches<write<true>>},
    {"vmap.del", -3, kWritesRow, kOneKey, "key field [VERSION version]",
     "Writes that the field is deleted, and gives that version: by default the map's next.",
     in_batches<write<false>>},
    {"vmap.get", -3, kRead | kFast | kItemBatch, kOneKey, "key field [AT version]",
     "Gives a field's value now, or as of a version.", get},
    {"vmap.history", 3, kRead | kCopiesValue, kOneKey, "key field",
     "Gives [version, value] for each of its writes, oldest first; a deletion has nil.", history},
    {"vmap.range", -4, kRead | kCopiesValue, kOneKey,
     "key min max [AT version | SINCE version] [LIMIT count]",
     "Gives [field, version, value] for the fields in a range, or with SINCE for all later writes "
     "to them.",
     range},
    {"vmap.trim", 3, kWrite | kCopiesValue, kOneKey, "key version",
     "Drops what no read at that version or later needs, and counts it.", trim},
});

}  // namespace

CommandGroup versioned_map_commands() { return {"vmap", kCommands}; }

}  // namespace winnow
