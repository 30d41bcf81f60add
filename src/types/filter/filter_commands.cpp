#include "types/filter/filter_commands.h"

#include <algorithm>
#include <string>
#include <utility>

#include "command/expiry_argument.h"
#include "keyspace/chunks.h"

namespace winnow {
namespace {

// Clients stop at iterator 0 and drop its data, so the last piece needs an iterator of its own.
// This one is above the cursors of any filter below 4 TiB, and exact as a JavaScript number.
constexpr int64_t kAfterLastPiece = int64_t{1} << 52U;

}  // namespace

FilterValue* find_filter(Call& call, ValueTypes types) {
  const Entry* entry = call.keys.find(call.key);
  FilterValue* filter = as_filter(entry);
  if (filter != nullptr && std::ranges::count(types, &filter->type()) != 0) return filter;
  call.refuse_all(entry == nullptr ? kNotFound : kWrongType);
  return nullptr;
}

void reserve_filter(Call& call, ReadDesign read_design, ValueTypes types) {
  ArgReader args(call.args, 2);
  const Design design = read_design(call, args);
  if (call.keys.find(call.key) != nullptr)
    args.fail(usable_filter(call, types) != nullptr ? kItemExists : kWrongType);
  if (args.refused(call.reply)) return;
  if (install_value(call, design.create(call.keys.now(), call.keys.budget()), design.deadline))
    call.reply.ok();
}

FilterParams default_params(const Call& call) {
  const Settings& settings = call.server.settings;
  return {.capacity = settings.bloom_capacity,
          .error = settings.bloom_error,
          .expansion = static_cast<uint32_t>(settings.bloom_expansion)};
}

double read_error_rate(ArgReader& args, Complaints complaints) {
  const double error = args.real(complaints.not_a_number);
  args.require(error > 0 && error < 1, complaints.out_of_range);
  args.require(error >= FilterParams::kMinError, "ERR error rate must be at least 1e-20");
  return std::min(error, FilterParams::kMaxError);
}

uint64_t read_capacity(ArgReader& args, Complaints complaints) {
  const auto capacity = static_cast<uint64_t>(args.integer(complaints.not_a_number));
  args.require(capacity >= 1 && capacity <= Settings::kMaxFilterCapacity, complaints.out_of_range);
  return capacity;
}

uint32_t checked_expansion(ArgReader& args, int64_t expansion, std::string_view complaint) {
  args.require(expansion >= 0 && std::cmp_less_equal(expansion, FilterParams::kMaxExpansion),
               complaint);
  return static_cast<uint32_t>(expansion);
}

void read_common_option(const Call& call, ArgReader& args, Reservation& reservation) {
  if (args.take("seed")) {
    reservation.params.seed = read_seed(args);
  } else if (args.take("shards")) {
    reservation.params.shards = read_shards(args);
  } else if (args.take("ex")) {
    reservation.deadline = read_expiry(args, kInSeconds, call);
  } else {
    refuse_option(args);
  }
}

Reservation read_reservation(const Call& call, ArgReader& args,
                             const std::function<bool()>& take_own) {
  Reservation reservation{default_params(call)};
  FilterParams& params = reservation.params;
  params.error = read_error_rate(args, kBadErrorRate);
  params.capacity = read_capacity(args, kBadCapacity);
  bool is_nonscaling = false;
  std::optional<int64_t> expansion;
  while (args.more()) {
    if (args.take("nonscaling")) {
      is_nonscaling = true;
    } else if (args.take("expansion")) {
      args.require(args.more(), "ERR no expansion");
      expansion = args.integer("ERR bad expansion");
    } else if (!take_own()) {
      read_common_option(call, args, reservation);
    }
  }
  args.require(!is_nonscaling || expansion.value_or(0) == 0, "Nonscaling filters cannot expand");
  params.expansion = checked_expansion(
      args, expansion.value_or(is_nonscaling ? 0 : params.expansion), kBadExpansion);
  return reservation;
}

void dump_chunk(Call& call, const FilterValue& filter, int64_t iterator, bool ends_with_null) {
  // Its early pieces could be empty, and the last one say that it is whole.
  if (filter.is_loading()) return call.reply.error(kStillLoading);
  const Entry& entry = *call.keys.find(call.key);
  std::string chunk;
  int64_t next = 0;
  if (iterator == 0) {
    save_header_chunk(entry, chunk);
    next = Value::kFirstPiece;
  } else if (iterator != kAfterLastPiece) {
    Value::Bookmark bookmark;
    const auto cursor =
        save_piece_chunk(entry, static_cast<Value::Cursor>(iterator), bookmark, chunk);
    if (!cursor) return call.reply.error(cursor.error());
    // The loader drops a rebuild, and so needs none of its pieces.
    const bool is_last = *cursor == Value::kNoMorePieces || !bookmark.empty();
    next = is_last ? kAfterLastPiece : static_cast<int64_t>(*cursor);
  }
  call.reply.array(2);
  call.reply.integer(next);
  chunk.empty() && ends_with_null ? call.reply.null() : call.reply.bulk(chunk);
}

void load_chunk(Call& call, int64_t iterator, ValueTypes types) {
  const std::string_view chunk = call.args.back();
  if (std::cmp_equal(iterator, Value::kFirstPiece) && call.keys.find(call.key) == nullptr) {
    auto value = load_header_chunk(chunk, types, call.keys.budget());
    if (value) (*value)->disclaim(call.keys.budget());
    if (install_value(call, std::move(value))) call.reply.ok();
  } else if (FilterValue* filter = find_filter(call, types)) {
    const auto piece = piece_of_chunk(chunk);
    const Status loaded =
        piece ? filter->add_piece(*piece, {call.keys, call.key, filter->type()}) : piece.error();
    if (!loaded) return call.reply.error(loaded.error());
    call.keys.note_write(call.key);
    call.reply.ok();
  }
}

}  // namespace winnow
